//===- BlockBatch.cpp - A block for each lane of a register ---------------===//

#include "BlockBatch.h"

#include "VectorOps.h"
#include "mxq/Codegen/Common/ScaleRules.h"

using namespace mlir;
using namespace mxq;
using namespace mxq::cpu;

static constexpr int64_t kPrefetchBytes = 16384;

Expr BlockBatch::loadBlock(Expr block) const {
  return widenFloat(b.loadAt(blockType, data, block));
}

void BlockBatch::prefetch(Expr block) const {
  int64_t bytes = KernelEmitter::getByteSize(blockType);
  b.prefetch(data + (b.index(block) * bytes + kPrefetchBytes), bytes);
}

/// Reduces `count` blocks, from `first`, to one register in which each block
/// has `lanes / count` consecutive partial maxima.
Expr BlockBatch::computeAmax(int64_t first, int64_t count) const {
  if (count == 1) {
    Expr bits = getMagnitudeBits(loadBlock(first));
    for (int64_t half = bits.lanes() / 2; half >= lanes; half /= 2)
      bits = max(bits.slice(0, half), bits.slice(half, half));
    return bits;
  }
  Expr low = computeAmax(first, count / 2);
  Expr high = computeAmax(first + count / 2, count / 2);
  return max(deinterleave(low, high, 0), deinterleave(low, high, 1));
}

/// Copies the batch so that a register holds one element of every block.
Expr BlockBatch::transposeToStack() const {
  Type element = blockType.getElementType();
  int64_t blockSize = format.blockSize;
  Expr result = b.allocateStack(lanes * blockSize * 4);
  b.loop(0, blockSize / lanes, 1, [&](Expr square) {
    Exprs rows;
    for (int64_t block = 0; block < lanes; ++block)
      rows.push_back(widenFloat(b.loadAt(VectorType::get(lanes, element), data,
                                         square + block * blockSize / lanes)));
    for (auto [i, row] : llvm::enumerate(cpu::transpose(rows)))
      b.storeAt(row, result, square * lanes + i);
  });
  return result;
}

Expr BlockBatch::chooseScales(Rule rule, Expr tensorScale,
                              Expr encoders) const {
  Expr transposed = readsElements(rule) ? transposeToStack() : data;
  auto element = [&](Expr i) {
    return b.loadAt(b.getRegisterType(b.getF32Type()), transposed, i);
  };
  Expr chosen = chooseScale(format, rule, computeAmax(), tensorScale, element);
  BlockEncoder encoder = BlockEncoder::get(format, chosen, tensorScale);
  b.storeAt(encoder.factor, encoders, 0);
  b.storeAt(encoder.codeMask, encoders, 1);
  return scaleToStorage(format, chosen);
}

Expr BlockBatch::encode(Expr block, Expr encoders) const {
  BlockEncoder encoder{b.loadAt(b.getF32Type(), encoders, block),
                       b.loadAt(b.getI32Type(), encoders, block + lanes)};
  Expr codes =
      emitEncode(format.element, encoder.unscale(format, loadBlock(block)));
  return packCodes(codes & encoder.codeMask, format.element.bits());
}
