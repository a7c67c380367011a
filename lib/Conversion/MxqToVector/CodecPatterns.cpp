//===- CodecPatterns.cpp - Lowers the codec ops on vectors ----------------===//
//
// Permutes by run-time indices, and `vpmultishiftqb`, are LLVM intrinsics here.
// MLIR 22 has no op for them: the mask of `vector.shuffle` is a constant, and
// x86vector and arm_neon have no permutes.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mxq/Codegen/Common/Codec.h"
#include "mxq/Conversion/MxqToVector/Patterns.h"
#include "mxq/Dialect/IR/MxqOps.h"

using namespace mlir;
using namespace mxq;

//===----------------------------------------------------------------------===//
// Table lookup
//===----------------------------------------------------------------------===//

static int64_t getRegisterLanes(const CpuTarget &target, int64_t elementBits) {
  return target.getLaneCount() * 32 / elementBits;
}

/// The size of the largest table that the target's permutes can index, or 0.
static int64_t getMaxTableSize(const CpuTarget &target, int64_t elementBits) {
  if (elementBits == 8)
    return !target.isX86() || target.hasAvx2() ? 128 : 0;
  if (target.hasAvx512())
    return 32;
  return elementBits == 32 && target.hasAvx2() ? 8 : 0;
}

/// Whether halving `vector` repeatedly yields whole registers.
static bool splitsIntoRegisters(const CpuTarget &target, Expr vector) {
  int64_t lanes =
      getRegisterLanes(target, vector.elementType().getIntOrFloatBitWidth());
  return vector.lanes() >= lanes && llvm::isPowerOf2_64(vector.lanes());
}

/// Applies `transform` to each register of `vector`, and concatenates the
/// results.
static Expr mapRegisters(const CpuTarget &target, Expr vector,
                         function_ref<Expr(Expr)> transform) {
  int64_t half = vector.lanes() / 2;
  if (half <
      getRegisterLanes(target, vector.elementType().getIntOrFloatBitWidth()))
    return transform(vector);
  Expr low = mapRegisters(target, vector.slice(0, half), transform);
  Expr high = mapRegisters(target, vector.slice(half, half), transform);
  return low.shuffle(high, 2 * half, [](int64_t lane) { return lane; });
}

/// A constant with as many lanes as `indices`. Lane i is entry
/// `first + i % period` of `table`.
static Expr emitTableRegister(Expr indices, DenseElementsAttr table,
                              int64_t first, int64_t period) {
  Emitter &b = indices.emitter();
  auto entries = table.bitcast(indices.elementType()).getValues<APInt>();
  SmallVector<APInt> lanes =
      llvm::map_to_vector(llvm::seq(indices.lanes()), [&](int64_t i) -> APInt {
        return entries[first + i % period];
      });
  auto constant =
      DenseElementsAttr::get(cast<ShapedType>(indices.type()), lanes);
  return b(
      arith::ConstantOp::create(b, constant.bitcast(table.getElementType())));
}

/// Looks up `size` entries from `first` with byte shuffles, which index 16
/// entries. The higher bits of an index select between their results.
static Expr emitShuffleLookup(const CpuTarget &target, Expr indices,
                              DenseElementsAttr table, int64_t first,
                              int64_t size) {
  if (size > 16) {
    int64_t half = size / 2;
    Expr low = emitShuffleLookup(target, indices, table, first, half);
    Expr high = emitShuffleLookup(target, indices, table, first + half, half);
    return select((indices & half) == 0, low, high);
  }
  StringRef name = !target.isX86()      ? "llvm.aarch64.neon.tbl1"
                   : target.hasAvx512() ? "llvm.x86.avx512.pshuf.b.512"
                                        : "llvm.x86.avx2.pshuf.b";
  return indices.emitter().callIntrinsic(
      name, indices.type(),
      {emitTableRegister(indices, table, first, size), indices & 15});
}

/// Looks up one register of `indices`, in a table of i8, i16 or f32 that has at
/// most `getMaxTableSize` entries.
static Expr emitPermuteLookup(const CpuTarget &target, Expr indices,
                              DenseElementsAttr table) {
  Type element = table.getElementType();
  bool isByte = element.isInteger(8);
  if (isByte && !target.hasBytePermutes())
    return emitShuffleLookup(target, indices, table, 0, table.size());

  Emitter &b = indices.emitter();
  int64_t lanes = indices.lanes();
  Expr low = emitTableRegister(indices, table, 0, table.size());
  if (table.size() > lanes)
    return b.callIntrinsic(
        isByte ? "llvm.x86.avx512.vpermi2var.qi.512"
               : "llvm.x86.avx512.vpermi2var.ps.512",
        low.type(),
        {low, indices, emitTableRegister(indices, table, lanes, lanes)});
  StringRef name = isByte                  ? "llvm.x86.avx512.permvar.qi.512"
                   : element.isInteger(16) ? "llvm.x86.avx512.permvar.hi.512"
                   : target.hasAvx512()    ? "llvm.x86.avx512.permvar.sf.512"
                                           : "llvm.x86.avx2.permps";
  return b.callIntrinsic(name, low.type(), {low, indices});
}

static Expr lowerOp(Emitter &b, const CpuTarget &target, VectorLookupOp op) {
  auto table = cast<DenseElementsAttr>(op.getTable());
  Type element = table.getElementType();
  int64_t elementBits = element.getIntOrFloatBitWidth();
  Expr indices = b(op.getIndices());
  if (table.size() <= getMaxTableSize(target, elementBits) &&
      splitsIntoRegisters(target, indices)) {
    if (elementBits == 32)
      table = table.bitcast(b.getF32Type());
    return mapRegisters(target, indices, [&](Expr part) {
      return emitPermuteLookup(target, part, table).bitcast(element);
    });
  }
  // The attribute may have a tensor type.
  Value entries = arith::ConstantOp::create(
      b, table.reshape(VectorType::get(table.size(), element)));
  Exprs lanes = (indices & (table.size() - 1)).unpack();
  for (Expr &lane : lanes)
    lane = b.emit<vector::ExtractOp>(
        entries, OpFoldResult(Value(lane.convert(b.getIndexType()))));
  return b.toVector(lanes);
}

//===----------------------------------------------------------------------===//
// Decoding and encoding
//===----------------------------------------------------------------------===//

static Expr lowerOp(Emitter &b, const CpuTarget &target, VectorDecodeOp op) {
  Encoding encoding = llvm::cantFail(op.parseEncoding());
  float prescale = op.getPrescale().convertToFloat();
  Expr codes = b(op.getCodes());
  if (!encoding.is(Encoding::Kind::Float) &&
      !encoding.is(Encoding::Kind::Integer))
    return decode(encoding, codes) * prescale;

  // The table has every value if they fit, and otherwise every magnitude.
  int bits = encoding.bits();
  int64_t codeCount = int64_t{1} << bits;
  int64_t tableSize = std::min(codeCount, getMaxTableSize(target, 32));
  if (tableSize < codeCount / 2 || !splitsIntoRegisters(target, codes))
    return decode(encoding, codes & (codeCount - 1)) * prescale;
  SmallVector<float> entries =
      llvm::map_to_vector(llvm::seq<uint32_t>(tableSize), [&](uint32_t code) {
        return encoding.decode(code) * prescale;
      });
  auto table = DenseElementsAttr::get(
      VectorType::get(tableSize, b.getF32Type()), ArrayRef(entries));
  return mapRegisters(target, codes, [&](Expr part) {
    Expr values = emitPermuteLookup(target, part, table);
    if (tableSize == codeCount)
      return values;
    Expr sign = (part << (32 - bits)) & 0x80000000;
    return (values.asI32() | sign).asF32();
  });
}

static Expr lowerOp(Emitter &b, const CpuTarget &, VectorEncodeOp op) {
  return encodeElement(llvm::cantFail(Encoding::parseElement(op.getEncoding())),
                       b(op.getValues()));
}

static Expr lowerOp(Emitter &b, const CpuTarget &target, VectorUnpackOp op) {
  int64_t bits = op.getBits();
  Expr words = b(op.getWords());
  if (!target.hasBytePermutes() || !splitsIntoRegisters(target, words)) {
    Expr bytes = words & 0xFF;
    for (int i = 1; i < 4; ++i)
      bytes = bytes | ((words << (8 - bits) * i) & int64_t{0xFF} << 8 * i);
    return bytes;
  }
  // For each byte, `vpmultishiftqb` takes a bit offset in its 64-bit lane.
  SmallVector<uint8_t> offsets;
  for (int64_t byte = 0; byte < 64; ++byte)
    offsets.push_back(byte / 4 % 2 * 32 + byte % 4 * bits);
  auto type = VectorType::get(64, b.getI8Type());
  Expr control = b(arith::ConstantOp::create(
      b, DenseElementsAttr::get(type, ArrayRef(offsets))));
  return mapRegisters(target, words, [&](Expr part) {
    return b
        .callIntrinsic("llvm.x86.avx512.pmultishift.qb.512", type,
                       {control, part.bitcast(b.getI8Type())})
        .asI32();
  });
}

namespace {
template <typename Op>
struct LowerCodecOp : OpRewritePattern<Op> {
  LowerCodecOp(MLIRContext *context, CpuTarget target)
      : OpRewritePattern<Op>(context), target(std::move(target)) {}

  LogicalResult matchAndRewrite(Op op,
                                PatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    rewriter.replaceOp(op, Value(lowerOp(b, target, op)));
    return success();
  }

  CpuTarget target;
};
} // namespace

void mxq::populateVectorCodecPatterns(RewritePatternSet &patterns,
                                      const CpuTarget &target) {
  patterns.add<LowerCodecOp<VectorDecodeOp>, LowerCodecOp<VectorEncodeOp>,
               LowerCodecOp<VectorLookupOp>, LowerCodecOp<VectorUnpackOp>>(
      patterns.getContext(), target);
}
