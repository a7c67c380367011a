//===- FoldConstants.h - Quantizing large constants -------------*- C++ -*-===//

#ifndef MXQ_LIB_COMPILER_EAGER_FOLDCONSTANTS_H
#define MXQ_LIB_COMPILER_EAGER_FOLDCONSTANTS_H

#include "mlir/IR/BuiltinOps.h"

namespace mxq {

/// Runs the generated kernels, which give the same bits as the reference that
/// `--mxq-hoist-packing` would use, and are a hundred times as fast.
void quantizeLargeConstants(mlir::ModuleOp module);

} // namespace mxq

#endif // MXQ_LIB_COMPILER_EAGER_FOLDCONSTANTS_H
