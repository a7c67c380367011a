//===- MBlockTable.cpp - The partition of M into blocks -------------------===//

#include "MBlockTable.h"

using namespace mlir;
using namespace mxq;
using namespace mxq::cpu;

/// An entry has an i64 for each field of `RowRange`.
static constexpr int64_t kFieldCount = 3;

// Each range may end in a partial block. Besides those of the experts, there is
// a range before the first and one after the last.
MBlockTable::MBlockTable(KernelEmitter &b, CpuScheduleAttr schedule, Expr sizeM,
                         Expr batchCount)
    : b(b), schedule(schedule), sizeM(sizeM), batchCount(batchCount),
      entries(b.allocate((sizeM / schedule.getChunkRows() + (batchCount + 2)) *
                         kFieldCount * 8)) {}

/// Splits `range` into M blocks of about equal size, and stores them from entry
/// `size`. Returns the new size of the table.
Expr MBlockTable::append(Expr size, const RowRange &range) const {
  int64_t maxRows = schedule.getChunkRows();
  int64_t tileM = schedule.getTileRows();
  Expr averageRows =
      ceilDiv(range.rowCount, max(ceilDiv(range.rowCount, maxRows), 1));
  Expr blockRows = min(ceilDiv(max(averageRows, 1), tileM) * tileM, maxRows);
  auto storeEntry = [&](Expr row, const Exprs &index) {
    Exprs fields = {range.firstRow + row, min(range.rowCount - row, blockRows),
                    b.index(range.batchIndex)};
    for (auto [i, field] : llvm::enumerate(fields))
      b.storeAt(field, entries, index[0] * kFieldCount + i);
    return Exprs{index[0] + 1};
  };
  return b.loop(0, range.rowCount, blockRows, b.index(size), storeEntry)
      .front();
}

Expr MBlockTable::partitionBatches() const {
  Expr rowsPerBatch = sizeM / max(batchCount, 1);
  auto appendBatch = [&](Expr batchIndex, const Exprs &size) {
    return Exprs{
        append(size[0], {batchIndex * rowsPerBatch, rowsPerBatch, batchIndex})};
  };
  return b.loop(0, batchCount, 1, b.index(0), appendBatch).front();
}

Expr MBlockTable::partitionExperts(Expr offsets) const {
  auto loadOffset = [&](Expr i) {
    return b.loadAt(b.getI32Type(), offsets, i).convertSigned(b.getIndexType());
  };
  auto appendExpert = [&](Expr expert, const Exprs &size) {
    Expr first = loadOffset(expert);
    return Exprs{
        append(size[0], {first, loadOffset(expert + 1) - first, expert})};
  };
  Expr size = append(0, {0, loadOffset(0), -1});
  size = b.loop(0, batchCount, 1, size, appendExpert).front();
  Expr end = loadOffset(batchCount);
  return append(size, {end, sizeM - end, -1});
}

RowRange MBlockTable::load(Expr index) const {
  auto loadField = [&](int i) {
    return b.loadAt(b.getIndexType(), entries, index * kFieldCount + i);
  };
  return {loadField(0), loadField(1), loadField(2)};
}
