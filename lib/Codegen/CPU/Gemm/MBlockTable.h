//===- MBlockTable.h - The partition of M into blocks -----------*- C++ -*-===//

#ifndef MXQ_LIB_CODEGEN_CPU_GEMM_MBLOCKTABLE_H
#define MXQ_LIB_CODEGEN_CPU_GEMM_MBLOCKTABLE_H

#include "KernelEmitter.h"
#include "mxq/Dialect/IR/MxqOps.h"

namespace mxq::cpu {

/// Consecutive rows of the lhs that multiply the same matrix of the rhs.
struct RowRange {
  Expr firstRow;
  Expr rowCount;
  /// The index of that matrix, or -1 for rows that belong to no expert.
  Expr batchIndex;
};

/// The M blocks of a call, in a table that is computed at run time. An M block
/// has at most `chunk_rows` rows, all of one batch or expert.
class MBlockTable {
public:
  /// `sizeM` counts the rows of all batches, and `batchCount` the rhs matrices.
  MBlockTable(KernelEmitter &b, CpuScheduleAttr schedule, Expr sizeM,
              Expr batchCount);

  /// These fill the table, and return the number of M blocks. Batches have
  /// equal numbers of rows. Expert i has rows `offsets[i]` to `offsets[i + 1]`.
  Expr partitionBatches() const;
  Expr partitionExperts(Expr offsets) const;

  RowRange load(Expr index) const;

private:
  Expr append(Expr size, const RowRange &range) const;

  KernelEmitter &b;
  CpuScheduleAttr schedule;
  Expr sizeM;
  Expr batchCount;
  Expr entries;
};

} // namespace mxq::cpu

#endif // MXQ_LIB_CODEGEN_CPU_GEMM_MBLOCKTABLE_H
