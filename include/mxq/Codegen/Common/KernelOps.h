//===- KernelOps.h - The ops of each kernel ---------------------*- C++ -*-===//

#ifndef MXQ_CODEGEN_COMMON_KERNELOPS_H
#define MXQ_CODEGEN_COMMON_KERNELOPS_H

#include "mxq/Codegen/Common/Aliasing.h"
#include "mxq/Dialect/IR/MxqOps.h"
#include "mxq/Dialect/Transforms/FusionRules.h"

namespace mxq {

/// The ops that one kernel replaces, in order. It does not store the output of
/// any but the last.
using KernelOps = llvm::SmallVector<mlir::Operation *, 3>;

/// The outputs that the kernel does not store. Each is a `memref.alloc`.
llvm::SmallVector<mlir::Value> getIntermediateBuffers(const KernelOps &ops);

/// Replaces each `mxq.fusion` on buffers with its body, and remembers the ops
/// that the target can compute in one kernel.
class FusedKernels {
public:
  FusedKernels(mlir::ModuleOp module, CanFuseFn canFuse);

  /// Partitions `ops`, which are in program order, into kernels.
  llvm::SmallVector<KernelOps>
  groupOps(llvm::ArrayRef<mlir::Operation *> ops) const;

private:
  /// The ops that run in the kernel of the op before them.
  llvm::DenseSet<mlir::Operation *> consumers;
};

/// Returns the kernels that are to be generated, each before the last of its
/// ops. Those that repeat become calls of one function.
llvm::SmallVector<KernelOps> shareKernels(mlir::ModuleOp module,
                                          llvm::ArrayRef<KernelOps> kernels);

} // namespace mxq

#endif // MXQ_CODEGEN_COMMON_KERNELOPS_H
