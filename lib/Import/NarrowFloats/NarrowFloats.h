//===- NarrowFloats.h - Converts narrow floats to bytes ---------*- C++ -*-===//

#ifndef MXQ_LIB_IMPORT_NARROWFLOATS_NARROWFLOATS_H
#define MXQ_LIB_IMPORT_NARROWFLOATS_NARROWFLOATS_H

#include "mlir/IR/BuiltinOps.h"

namespace mxq {

/// Puts `mxq.pack_codes` and `mxq.unpack_codes` at signatures and constants,
/// where they meet and cancel those of the importers.
mlir::LogicalResult packBoundaries(mlir::ModuleOp module);
/// Gives every narrow float a byte, and rewrites the arithmetic on them.
mlir::LogicalResult convertToBytes(mlir::ModuleOp module);

} // namespace mxq

#endif // MXQ_LIB_IMPORT_NARROWFLOATS_NARROWFLOATS_H
