//===- Int8DotInstruction.cpp - Dot products of bytes ---------------------===//

#include "Int8DotInstruction.h"

using namespace mlir;
using namespace mxq;
using namespace mxq::cpu;

/// Interleaves the rows, so that consecutive instructions are independent.
static void forEachProduct(ArrayRef<Exprs> weights, const RowTile &tile,
                           MutableArrayRef<Exprs> partialSums,
                           function_ref<Expr(Expr, Expr, Expr)> add) {
  KernelEmitter &b = tile.b;
  for (int64_t group = 0; group < llvm::size(weights.front()); ++group)
    for (auto [row, rowSums] : llvm::enumerate(partialSums)) {
      Expr lhsBytes =
          tile.broadcastLhs(b.getI32Type(), row, group * kBytesPerLane)
              .bitcast(b.getI8Type());
      for (auto [sum, weight] : llvm::zip_equal(rowSums, weights))
        sum = add(sum, weight[group], lhsBytes);
    }
}

namespace {

/// x86 multiplies unsigned by signed bytes. The weights are offset to be
/// unsigned, and the correction is minus that offset times the row's sum.
class X86DotInstruction : public Int8DotInstruction {
public:
  X86DotInstruction(KernelEmitter &b, const Encoding &rhs,
                    int64_t correctionOffset)
      : b(b), offset(static_cast<int>(rhs.getMaxUnits())),
        correctionOffset(correctionOffset) {}

  int getWeightOffset() const override { return offset; }

  Expr computeCorrection(Expr bytes) const override {
    // `psadbw` sums bytes, but only unsigned ones.
    return (bytes.lanes() * 0x80 -
            reduceAdd((bytes ^ 0x80).convert(b.getI32Type()))) *
           offset;
  }

  void emitDots(ArrayRef<Exprs> weights, const RowTile &tile, int64_t,
                MutableArrayRef<Exprs> partialSums) const override {
    for (auto [row, rowSums] : llvm::enumerate(partialSums))
      for (Expr &partialSum : rowSums)
        partialSum = partialSum + loadCorrection(tile, row);
    forEachProduct(
        weights, tile, partialSums,
        [&](Expr partialSum, Expr weight, Expr lhsBytes) {
          if (b.target.getInt8DotKind() == Int8DotKind::Vpdpbusd)
            return emitDot(DotInstruction::Vpdpbusd, weight, lhsBytes,
                           partialSum);
          Expr zeros = Expr(0).as(b, b.getRegisterType(b.getI16Type()));
          return addWidened(partialSum, emitDot(DotInstruction::Pmaddubsw,
                                                weight, lhsBytes, zeros));
        });
  }

protected:
  Expr loadCorrection(const RowTile &tile, int64_t row) const {
    return tile.broadcastLhs(b.getI32Type(), row, correctionOffset);
  }

  /// Adds the two i16 of each lane of `halves` to the i32 of `sum`.
  Expr addWidened(Expr sum, Expr halves) const {
    return emitDot(DotInstruction::Pmaddwd, halves,
                   Expr(1).as(b, halves.type()), sum);
  }

  KernelEmitter &b;

private:
  int offset;
  int64_t correctionOffset;
};

/// Each i16 half of a lane accumulates a whole step of `pmaddubsw`.
/// Intermediate sums may wrap, since the final one fits.
class X86Int16DotInstruction final : public X86DotInstruction {
public:
  using X86DotInstruction::X86DotInstruction;

  Expr computeCorrection(Expr bytes) const override {
    auto computeHalf = [&](int64_t half) {
      return X86DotInstruction::computeCorrection(
          bytes.shuffle(bytes.lanes() / 2, [&](int64_t i) {
            return i / 2 * 4 + 2 * half + i % 2;
          }));
    };
    return (computeHalf(0) & 0xFFFF) | computeHalf(1) << 16;
  }

  void emitDots(ArrayRef<Exprs> weights, const RowTile &tile, int64_t,
                MutableArrayRef<Exprs> partialSums) const override {
    SmallVector<Exprs> halves;
    for (int64_t row = 0; row < tile.rowCount; ++row)
      halves.emplace_back(weights.size(),
                          loadCorrection(tile, row).bitcast(b.getI16Type()));
    forEachProduct(
        weights, tile, halves, [&](Expr sum, Expr weight, Expr lhsBytes) {
          return emitDot(DotInstruction::Pmaddubsw, weight, lhsBytes, sum);
        });
    for (auto [rowSums, narrowSums] : llvm::zip_equal(partialSums, halves))
      for (auto [partialSum, sum] : llvm::zip_equal(rowSums, narrowSums))
        partialSum = addWidened(partialSum, sum);
  }
};

class ArmDotInstruction final : public Int8DotInstruction {
public:
  explicit ArmDotInstruction(KernelEmitter &b) : b(b) {}

  /// For `smmla`, a register has eight bytes of each of two columns.
  Exprs reorderWeights(Exprs weights, int64_t tileM) const override {
    for (size_t group = 0; usesSmmla(tileM) && group < weights.size();
         group += 2)
      std::tie(weights[group], weights[group + 1]) =
          interleave(weights[group], weights[group + 1], b.getI32Type());
    return weights;
  }

  void emitDots(ArrayRef<Exprs> weights, const RowTile &tile, int64_t tileM,
                MutableArrayRef<Exprs> partialSums) const override {
    if (!usesSmmla(tileM))
      return forEachProduct(weights, tile, partialSums,
                            [&](Expr partialSum, Expr weight, Expr lhsBytes) {
                              return emitDot(DotInstruction::Sdot, weight,
                                             lhsBytes, partialSum);
                            });
    // With an odd row count, the last row is paired with itself.
    for (int64_t row = 0; row < tile.rowCount; row += 2) {
      int64_t pairedRow = std::min(row + 1, tile.rowCount - 1);
      for (auto [vector, weight] : llvm::enumerate(weights))
        std::tie(partialSums[row][vector], partialSums[pairedRow][vector]) =
            emitSmmlas(weight, tile, row, pairedRow,
                       interleave(partialSums[row][vector],
                                  partialSums[pairedRow][vector],
                                  b.getI64Type()));
    }
  }

private:
  using Pair = std::pair<Expr, Expr>;

  bool usesSmmla(int64_t tileM) const {
    return b.target.getInt8DotKind() == Int8DotKind::Smmla && tileM > 1;
  }

  /// Interleaves two registers in elements of type `unit`.
  static Pair interleave(Expr first, Expr second, Type unit) {
    Expr units = first.bitcast(unit);
    int64_t count = units.lanes();
    auto half = [&](int64_t start) {
      return units
          .shuffle(second.bitcast(unit), count,
                   [&](int64_t i) { return start + i / 2 + i % 2 * count; })
          .bitcast(first.elementType());
    };
    return {half(0), half(count / 2)};
  }

  /// Each of `tiles` is a 2x2 matrix: two rows by two columns.
  Pair emitSmmlas(const Exprs &weight, const RowTile &tile, int64_t row,
                  int64_t pairedRow, Pair tiles) const {
    auto loadLhs = [&](int64_t lhsRow, int64_t group) {
      return b.load(b.getRegisterType(b.getI8Type()),
                    tile.packedLhs +
                        (lhsRow * tile.packedRowBytes + group * kBytesPerLane));
    };
    auto add = [&](Expr sum, Expr rows, Expr columns) {
      return emitDot(DotInstruction::Smmla, rows, columns, sum);
    };
    for (int64_t group = 0; group < llvm::size(weight); group += 4) {
      auto [low, high] = interleave(loadLhs(row, group),
                                    loadLhs(pairedRow, group), b.getI64Type());
      tiles = {
          add(add(tiles.first, low, weight[group]), high, weight[group + 2]),
          add(add(tiles.second, low, weight[group + 1]), high,
              weight[group + 3])};
    }
    return interleave(tiles.first, tiles.second, b.getI64Type());
  }

  KernelEmitter &b;
};

} // namespace

std::unique_ptr<Int8DotInstruction>
Int8DotInstruction::create(KernelEmitter &b, const Encoding &lhs,
                           const Encoding &rhs, int64_t stepK,
                           int64_t correctionOffset) {
  if (!b.target.isX86())
    return std::make_unique<ArmDotInstruction>(b);
  if (b.target.getInt8DotKind() == Int8DotKind::Pmaddubsw &&
      stepK * lhs.getMaxUnits() * rhs.getMaxUnits() / 2 <= INT16_MAX)
    return std::make_unique<X86Int16DotInstruction>(b, rhs, correctionOffset);
  return std::make_unique<X86DotInstruction>(b, rhs, correctionOffset);
}
