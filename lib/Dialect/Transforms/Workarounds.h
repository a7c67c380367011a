//===- Workarounds.h - Avoids faults of bufferization -----------*- C++ -*-===//

#ifndef MXQ_LIB_DIALECT_TRANSFORMS_WORKAROUNDS_H
#define MXQ_LIB_DIALECT_TRANSFORMS_WORKAROUNDS_H

#include "mlir/IR/BuiltinOps.h"

namespace mxq {

/// Rewrites the ops that MLIR 22 bufferizes to wrong or invalid IR.
void applyBufferizationWorkarounds(mlir::ModuleOp module);

} // namespace mxq

#endif // MXQ_LIB_DIALECT_TRANSFORMS_WORKAROUNDS_H
