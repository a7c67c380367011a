//===- SplitK.h - Partial sums over ranges of K -----------------*- C++ -*-===//

#ifndef MXQ_LIB_CODEGEN_GPU_GEMM_SPLITK_H
#define MXQ_LIB_CODEGEN_GPU_GEMM_SPLITK_H

#include "mxq/Codegen/GPU/GpuEmitter.h"

namespace mxq::gpugen {

/// Receives a vector of accumulators for adjacent columns of one row.
using OutputCallback =
    llvm::function_ref<void(Expr row, Expr column, Expr accumulators)>;

/// Holds the partial sums of `count` ranges of K in global memory, if there is
/// more than one. They are added in a fixed order, so that results repeat.
class SplitK {
public:
  /// On the host.
  SplitK(GpuEmitter &b, Expr sizeM, Expr sizeN, Expr count);

  /// Stores partial sums or, if K is not split, passes them to `output`.
  void store(Expr splitIndex, Expr row, Expr column, Expr partialSums,
             OutputCallback output) const;
  /// On the host, after the main kernel, which stored vectors of `width`.
  void launchReduction(int64_t width, OutputCallback output) const;

  const Expr count;

private:
  Expr getAddress(Expr splitIndex, Expr row, Expr column) const;

  GpuEmitter &b;
  Expr sizeM;
  Expr sizeN;
  Expr buffer;
};

} // namespace mxq::gpugen

#endif // MXQ_LIB_CODEGEN_GPU_GEMM_SPLITK_H
