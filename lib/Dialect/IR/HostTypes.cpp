//===- HostTypes.cpp - Between MLIR's types and the Format library's ------===//

#include "mlir/IR/Builders.h"
#include "mxq/Dialect/IR/MxqDialect.h"

using namespace mlir;
using namespace mxq;

Type mxq::toElementType(MLIRContext *context, DType dtype) {
  Builder builder(context);
  switch (dtype) {
  case DType::F32:
    return builder.getF32Type();
  case DType::BF16:
    return builder.getBF16Type();
  case DType::F16:
    return builder.getF16Type();
  case DType::F64:
    return builder.getF64Type();
  case DType::Bool:
    return builder.getI1Type();
  default:
    return builder.getIntegerType(8 * getByteWidth(dtype));
  }
}

std::optional<DType> mxq::toDType(Type element) {
  if (element.isIndex())
    return DType::I64;
  for (DType dtype : llvm::enum_seq_inclusive(
           DType::F32, DType::I64, llvm::force_iteration_on_noniterable_enum))
    if (toElementType(element.getContext(), dtype) == element)
      return dtype;
  return std::nullopt;
}

std::optional<HostType> mxq::toHostType(Type type) {
  if (auto scaled = dyn_cast<ScaledTensorType>(type))
    return scaled.getSpec();
  auto buffer = dyn_cast<MemRefType>(type);
  Shape shape;
  if (isa<RankedTensorType>(type) ||
      (buffer && buffer.getLayout().isIdentity())) {
    shape = Shape(getLogicalShape(type));
    type = cast<ShapedType>(type).getElementType();
  }
  std::optional<DType> dtype = toDType(type);
  if (!dtype || shape.size() > kMaxRank)
    return std::nullopt;
  return ArrayType{*dtype, shape};
}

std::optional<Parameter> mxq::toParameter(Type type) {
  std::optional<HostType> hostType = toHostType(type);
  if (!hostType)
    return std::nullopt;
  if (type.isIntOrIndexOrFloat())
    return Parameter(*hostType, Parameter::Kind::Scalar);
  return Parameter(*hostType, isa<MemRefType>(type) ? Parameter::Kind::Buffer
                                                    : Parameter::Kind::Tensor);
}

std::optional<Encoding> mxq::parseNarrowEncoding(StringRef name) {
  if (name == "e8m0")
    return llvm::cantFail(Encoding::parseScale(name));
  std::optional<Encoding> encoding =
      llvm::expectedToOptional(Encoding::parseElement(name));
  return encoding && encoding->isOcpFloat() ? encoding : std::nullopt;
}

Type mxq::toTensorType(MLIRContext *context, const HostType &type) {
  if (const auto *array = std::get_if<ArrayType>(&type))
    return RankedTensorType::get(array->shape,
                                 toElementType(context, array->dtype));
  return ScaledTensorType::get(context, std::get<TensorSpec>(type));
}
