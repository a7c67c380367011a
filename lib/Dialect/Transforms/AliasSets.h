//===- AliasSets.h - Keeps bufferization's analysis linear ------*- C++ -*-===//

#ifndef MXQ_LIB_DIALECT_TRANSFORMS_ALIASSETS_H
#define MXQ_LIB_DIALECT_TRANSFORMS_ALIASSETS_H

#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/IR/BuiltinOps.h"

namespace mxq {

/// For each operand, One-Shot Bufferize compares every read of its aliases with
/// every write. This keeps those sets small.
void splitAliasSets(mlir::ModuleOp module,
                    const mlir::bufferization::BufferizationOptions &options);

} // namespace mxq

#endif // MXQ_LIB_DIALECT_TRANSFORMS_ALIASSETS_H
