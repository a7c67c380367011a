//===- MxqDialect.h - The dialect, its attributes and its type --*- C++ -*-===//

#ifndef MXQ_DIALECT_IR_MXQDIALECT_H
#define MXQ_DIALECT_IR_MXQDIALECT_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mxq/Format/CallingConvention.h"
#include "mxq/Target/GemmConfig.h"

#include "mxq/Dialect/IR/MxqDialect.h.inc"
#include "mxq/Dialect/IR/MxqEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "mxq/Dialect/IR/MxqAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "mxq/Dialect/IR/MxqTypes.h.inc"

namespace mxq {

/// Conversions between MLIR's types and the Format library's. `index` is i64.
std::optional<DType> toDType(mlir::Type element);
mlir::Type toElementType(mlir::MLIRContext *context, DType dtype);
inline bool isComputeFloat(mlir::Type element) {
  return isComputeFloat(toDType(element).value_or(DType::Bool));
}
/// Fails for a type that no host value has. A scalar is an array of rank 0.
std::optional<HostType> toHostType(mlir::Type type);
/// Describes how a public function passes `type`. Fails as `toHostType` does.
std::optional<Parameter> toParameter(mlir::Type type);
/// A builtin tensor or an `!mxq.tensor`.
mlir::Type toTensorType(mlir::MLIRContext *context, const HostType &type);

/// Whether the type, or its element, is a float of under 16 bits.
bool isNarrow(mlir::Type type);
/// Conversions between OCP's narrow floats and their encodings. Each gives
/// nothing for any other.
std::optional<Encoding> toEncoding(mlir::Type element);
/// Parses the value of `mxq.element`.
std::optional<Encoding> parseNarrowEncoding(llvm::StringRef name);
mlir::FloatType toNarrowType(mlir::MLIRContext *context, Encoding encoding);
/// The bytes that hold the rows of a tensor of narrow floats.
mlir::RankedTensorType getPackedType(mlir::Type narrow);

/// A null attribute stands for the default layout.
Layout toLayout(mlir::Attribute attr);
mlir::Attribute toLayoutAttr(mlir::MLIRContext *context, Layout layout);

/// Whether it is an `!mxq.tensor` in a layout that matmuls read.
bool isPrepared(mlir::Type type);

/// The shape of a builtin shaped type or of an `!mxq.tensor`.
ShapeRef getLogicalShape(mlir::Type type);

/// Emits `error`, if there is one, and then fails.
mlir::LogicalResult
report(llvm::function_ref<mlir::InFlightDiagnostic()> emitError,
       llvm::Error error);
mlir::LogicalResult report(mlir::Operation *op, llvm::Error error);

} // namespace mxq

#endif // MXQ_DIALECT_IR_MXQDIALECT_H
