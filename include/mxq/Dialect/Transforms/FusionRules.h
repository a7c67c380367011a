//===- FusionRules.h - Which ops can share a kernel -------------*- C++ -*-===//

#ifndef MXQ_DIALECT_TRANSFORMS_FUSIONRULES_H
#define MXQ_DIALECT_TRANSFORMS_FUSIONRULES_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mxq/Target/CpuTarget.h"

namespace mxq {

/// Whether a kernel for that kind of target can compute `consumer` after the
/// ops of `chain`, which it already computes. The ops are all on tensors, or
/// all on buffers. Other uses of their results and aliasing are not considered.
bool canFuseOnCpu(llvm::ArrayRef<mlir::Operation *> chain,
                  mlir::Operation *consumer, const CpuTarget &target);
bool canFuseOnGpu(llvm::ArrayRef<mlir::Operation *> chain,
                  mlir::Operation *consumer);
using CanFuseFn = llvm::function_ref<bool(
    llvm::ArrayRef<mlir::Operation *> chain, mlir::Operation *consumer)>;

/// Whether the body, the element types and the indexing maps of `op` allow a
/// CPU to vectorize its last loop. Strides are not considered.
bool isVectorizable(mlir::linalg::LinalgOp op);

} // namespace mxq

#endif // MXQ_DIALECT_TRANSFORMS_FUSIONRULES_H
