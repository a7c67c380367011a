//===- Constants.h - Constants as host arrays -------------------*- C++ -*-===//

#ifndef MXQ_DIALECT_TRANSFORMS_CONSTANTS_H
#define MXQ_DIALECT_TRANSFORMS_CONSTANTS_H

#include "mlir/IR/Builders.h"
#include "mxq/Format/Tensor.h"

namespace mxq {

/// The value of a constant, dense or a resource, or of a reshape, transpose or
/// packing of one. A narrow float takes a byte. The array may borrow from the
/// context.
std::optional<Array> evaluateConstant(mlir::Value value);

/// A large one is a resource, which takes over the array and is never copied.
mlir::Value createConstant(mlir::ImplicitLocOpBuilder &b, const Array &array,
                           mlir::Type type);
/// An `mxq.assemble` of those.
mlir::Value createConstant(mlir::ImplicitLocOpBuilder &b, const Tensor &tensor);

} // namespace mxq

#endif // MXQ_DIALECT_TRANSFORMS_CONSTANTS_H
