//===- Offsets.h - What every lowering of a matmul needs --------*- C++ -*-===//

#ifndef MXQ_CODEGEN_COMMON_OFFSETS_H
#define MXQ_CODEGEN_COMMON_OFFSETS_H

#include "mxq/Builder/Emitter.h"
#include "mxq/Dialect/IR/MxqOps.h"
#include "mxq/Dialect/Transforms/CheckEmitter.h"
#include "mxq/Dialect/Transforms/Passes.h"

namespace mxq {

/// Stops the program unless the `offsets` tensor of `op` splits a range of its
/// rows.
void checkOffsets(CheckEmitter &b, ContractOp op);
/// The same for each matmul on buffers in `module`. On a GPU, they are checked
/// only by a call that waits for its results.
void checkAllOffsets(mlir::ModuleOp module, bool isGpu);

} // namespace mxq

#endif // MXQ_CODEGEN_COMMON_OFFSETS_H
