//===- Array.cpp - Dense arrays in host memory ----------------------------===//

#include "mxq/Format/Array.h"

#include "mxq/Runtime/HostMemory.h"
#include "mxq/Support/Error.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace mxq;

/// Name and width, in the order of `DType`.
static constexpr std::pair<StringLiteral, int> kDTypes[] = {
    {"f32", 4}, {"bf16", 2}, {"f16", 2}, {"f64", 8}, {"i1", 1},
    {"i8", 1},  {"i16", 2},  {"i32", 4}, {"i64", 8}};

StringRef mxq::stringifyDType(DType dtype) {
  return kDTypes[static_cast<size_t>(dtype)].first;
}

int64_t mxq::getByteWidth(DType dtype) {
  return kDTypes[static_cast<size_t>(dtype)].second;
}

Error ArrayType::accept(const Twine &name, const ArrayType &actual) const {
  if (actual.dtype != dtype)
    return makeError(kBadType, "{0} must hold {1}, got {2}", name,
                     stringifyDType(dtype), stringifyDType(actual.dtype));
  return expectShape(name, actual.shape, shape);
}

Expected<Array> Array::allocate(const ArrayType &type) {
  Array array{type, nullptr};
  if (Error error = toExpected(runtime::allocateOnHost(array.bytes().size()))
                        .moveInto(array.data))
    return error;
  return array;
}

Array Array::borrow(ArrayType type, const void *data) {
  return {std::move(type), {std::shared_ptr<void>(), const_cast<void *>(data)}};
}

Expected<Array> Array::clone() const {
  Expected<Array> result = allocate(*this);
  if (result)
    copy(bytes(), result->as<uint8_t>());
  return result;
}

static const fltSemantics &get16BitSemantics(DType dtype) {
  assert((dtype == DType::BF16 || dtype == DType::F16) && "not a 16-bit float");
  return dtype == DType::BF16 ? APFloat::BFloat() : APFloat::IEEEhalf();
}

float Array::getFloat(int64_t index) const {
  if (dtype == DType::F32)
    return as<float>()[index];
  return APFloat(get16BitSemantics(dtype), APInt(16, as<uint16_t>()[index]))
      .convertToFloat();
}

void Array::setFloat(int64_t index, double value) const {
  if (dtype == DType::F64) {
    as<double>()[index] = value;
  } else if (dtype == DType::F32) {
    as<float>()[index] = static_cast<float>(value);
  } else {
    APFloat narrow(value);
    bool losesInfo = false;
    narrow.convert(get16BitSemantics(dtype), APFloat::rmNearestTiesToEven,
                   &losesInfo);
    as<uint16_t>()[index] = narrow.bitcastToAPInt().getZExtValue();
  }
}

int64_t Array::getInteger(int64_t index) const {
  assert((dtype == DType::I32 || dtype == DType::I64) && "not an index type");
  return dtype == DType::I32 ? as<int32_t>()[index] : as<int64_t>()[index];
}
