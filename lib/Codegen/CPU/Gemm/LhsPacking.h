//===- LhsPacking.h - The lhs, as a microkernel reads it --------*- C++ -*-===//

#ifndef MXQ_LIB_CODEGEN_CPU_GEMM_LHSPACKING_H
#define MXQ_LIB_CODEGEN_CPU_GEMM_LHSPACKING_H

#include "MBlockTable.h"
#include "Microkernel.h"

namespace mxq::cpu {

/// A heap buffer with the lhs in the microkernel's layout. It is ordered by M
/// block, then by step, then by row. It is created outside the tasks.
class PackedLhs {
public:
  PackedLhs(KernelEmitter &b, const Operand &lhs, Expr sizeM,
            const Microkernel &microkernel);

  /// Packs the first `mBlockCount` M blocks, in parallel.
  void pack(const MBlockTable &mBlocks, Expr mBlockCount, Expr averageRows);

  /// The address of the first row of `mBlock`, at `step`.
  Expr getAddress(const RowRange &mBlock, Expr step) const;
  /// Whether a scale of that M block is outside the fast path's range.
  Expr needsFallback(Expr mBlockIndex) const;

private:
  Expr packSlice(const RowRange &mBlock, Expr beginK) const;

  KernelEmitter &b;
  const Operand &lhs;
  const Microkernel &microkernel;
  /// The size of one row, for all steps.
  Expr bytesPerRow;
  Expr data;
  /// Tasks pack an M block in slices of K.
  Expr sliceCount = 0;
  /// The result of `packSlice`, for each M block and slice.
  Expr fallbackFlags = 0;
};

} // namespace mxq::cpu

#endif // MXQ_LIB_CODEGEN_CPU_GEMM_LHSPACKING_H
