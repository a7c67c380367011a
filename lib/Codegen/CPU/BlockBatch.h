//===- BlockBatch.h - A block for each lane of a register -------*- C++ -*-===//

#ifndef MXQ_LIB_CODEGEN_CPU_BLOCKBATCH_H
#define MXQ_LIB_CODEGEN_CPU_BLOCKBATCH_H

#include "KernelEmitter.h"
#include "mxq/Dialect/IR/MxqOps.h"

namespace mxq::cpu {

/// Consecutive blocks of floats in memory, one for each lane. That makes the
/// choice of scales, which is serial within a block, a vector operation too.
class BlockBatch {
public:
  BlockBatch(KernelEmitter &b, Expr data, mlir::Type element,
             const Format &format)
      : b(b), data(data), format(format),
        blockType(mlir::VectorType::get(format.blockSize, element)),
        lanes(b.target.getLaneCount()) {}

  /// The maximum `getMagnitudeBits` of each block, in that block's lane.
  Expr computeAmax() const { return computeAmax(0, lanes); }
  /// Prefetches the data at a fixed distance after `block`.
  void prefetch(Expr block) const;

  static int64_t getEncoderBytes(const CpuTarget &target) {
    return 2 * 4 * target.getLaneCount();
  }
  /// Returns the scales as they are stored. Stores the blocks' `BlockEncoder`s
  /// at `encoders`, from which a load broadcasts one more cheaply than a
  /// shuffle would.
  Expr chooseScales(Rule rule, Expr tensorScale, Expr encoders) const;
  /// Returns the packed codes of `block`, as bytes.
  Expr encode(Expr block, Expr encoders) const;

private:
  Expr loadBlock(Expr block) const;
  Expr computeAmax(int64_t first, int64_t count) const;
  Expr transposeToStack() const;

  KernelEmitter &b;
  Expr data;
  Format format;
  mlir::VectorType blockType;
  int64_t lanes;
};

} // namespace mxq::cpu

#endif // MXQ_LIB_CODEGEN_CPU_BLOCKBATCH_H
