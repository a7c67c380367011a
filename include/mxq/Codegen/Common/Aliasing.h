//===- Aliasing.h - Conservative alias tests on buffers ---------*- C++ -*-===//

#ifndef MXQ_CODEGEN_COMMON_ALIASING_H
#define MXQ_CODEGEN_COMMON_ALIASING_H

#include "mlir/IR/ValueRange.h"

namespace mxq {

/// The buffer of which `value` is a view, or else itself.
mlir::Value getRootBuffer(mlir::Value value);

/// Whether `output` may alias one of `inputs`. A linalg op that was written on
/// buffers may have overlapping operands, and must then run sequentially.
bool mayOverwrite(mlir::Value output, mlir::ValueRange inputs);

} // namespace mxq

#endif // MXQ_CODEGEN_COMMON_ALIASING_H
