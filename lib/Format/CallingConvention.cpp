//===- CallingConvention.cpp - How values are passed ----------------------===//

#include "mxq/Format/CallingConvention.h"

using namespace mxq;

Parameter::Parameter(HostType type, Kind kind)
    : type(std::move(type)), kind(kind) {
  auto addBuffer = [&](const ArrayType &buffer) {
    decomposedFields.push_back({AbiField::Kind::Buffer, buffer.dtype,
                                static_cast<unsigned>(decomposedFields.size()),
                                static_cast<unsigned>(buffer.shape.size())});
  };
  if (const auto *spec = std::get_if<TensorSpec>(&this->type)) {
    llvm::for_each(spec->getPartTypes(), addBuffer);
    for (unsigned dim : spec->getHiddenDims())
      decomposedFields.push_back({AbiField::Kind::Size, DType::I64, dim});
  } else if (kind == Kind::Scalar) {
    decomposedFields.push_back(
        {AbiField::Kind::Scalar, std::get<ArrayType>(this->type).dtype});
  } else {
    addBuffer(std::get<ArrayType>(this->type));
  }
}

AbiFieldList Parameter::getCFields(bool isResult) const {
  if (const auto *spec = std::get_if<TensorSpec>(&type);
      spec && spec->layout.isPacked())
    return {{AbiField::Kind::Prepared}};
  if (kind == Kind::Scalar && isResult)
    return {{AbiField::Kind::Buffer, decomposedFields.front().dtype}};
  AbiFieldList fields;
  for (const AbiField &field : decomposedFields)
    if (field.kind != AbiField::Kind::Size)
      fields.push_back(field);
  for (auto [dim, size] : llvm::enumerate(getVariantShape(type)))
    if (size == kDynamic)
      fields.push_back(
          {AbiField::Kind::Size, DType::I64, static_cast<unsigned>(dim)});
  return fields;
}
