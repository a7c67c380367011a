//===- Microkernel.cpp - Row tiles, for every microkernel -----------------===//

#include "Microkernel.h"

using namespace mlir;
using namespace mxq;
using namespace mxq::cpu;

Expr RowTile::loadAccumulator(int64_t row, int64_t vector) const {
  return b.loadAt(b.getRegisterType(b.getF32Type()), accumulators,
                  row * kVectorsPerPanel + vector);
}

void RowTile::storeAccumulator(Expr value, int64_t row, int64_t vector) const {
  b.storeAt(value, accumulators, row * kVectorsPerPanel + vector);
}

Expr RowTile::broadcastLhs(Type type, int64_t row, int64_t offset) const {
  // Arm's multiplies take a lane of a register, so one load serves four.
  if (int64_t first = offset / 16 * 16;
      !b.target.isX86() && first + 16 <= packedRowBytes)
    return b
        .load(b.getRegisterType(type),
              packedLhs + (row * packedRowBytes + first))
        .shuffle(4, [&](int64_t) { return offset % 16 / 4; });
  return b.load(type, packedLhs + (row * packedRowBytes + offset))
      .splat(b.target.getLaneCount());
}

void MBlockStep::forEachTile(function_ref<void(const RowTile &)> body) const {
  KernelEmitter &b = firstRow.b;
  int64_t accumulatorRowBytes = kVectorsPerPanel * b.target.getLaneCount() * 4;
  auto emitTile = [&](Expr row, int64_t tileRows) {
    body({b, tileRows, firstRow.packedRowBytes,
          firstRow.packedLhs + row * firstRow.packedRowBytes,
          firstRow.accumulators + row * accumulatorRowBytes});
  };
  Expr remainder = rowCount % tileM;
  Expr nextRow = rowCount - remainder;
  b.loop(0, nextRow, tileM, [&](Expr row) { emitTile(row, tileM); });
  for (int64_t tileRows = llvm::bit_floor<uint64_t>(tileM - 1); tileRows > 0;
       tileRows /= 2) {
    b.ifThen((remainder & tileRows) != 0, [&] { emitTile(nextRow, tileRows); });
    nextRow = nextRow + (remainder & tileRows);
  }
}
