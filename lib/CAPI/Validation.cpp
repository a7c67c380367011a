//===- Validation.cpp - Checks on the arguments of C functions ------------===//

#include "Validation.h"
#include "mxq/Format/Array.h"
#include "mxq/Support/Error.h"

using namespace mxq;
using llvm::Error;
using llvm::formatv;
using llvm::StringRef;

Validator &Validator::checkIndex(StringRef name, size_t value, size_t count) {
  if (value >= count && message.empty())
    message = formatv("{0} is {1}, expected less than {2}", name, value, count);
  return *this;
}

Validator &Validator::checkShape(StringRef name, const MxqShape *shape) {
  if (!shape || !message.empty())
    return *this;
  if (shape->rank > MXQ_MAX_RANK) {
    message = formatv("{0} has rank {1}, above the limit of {2}", name,
                      shape->rank, MXQ_MAX_RANK);
    return *this;
  }
  ShapeRef sizes(shape->sizes, shape->rank);
  if (llvm::is_contained(sizes, kDynamic))
    message = formatv("{0} has the negative size {1}", name, kDynamic);
  else if (Error error = verifyShape(sizes))
    message = llvm::toString(addErrorContext(name, std::move(error)));
  return *this;
}

Validator &Validator::checkOptionalArray(StringRef name,
                                         const MxqArray *array) {
  if (!array || !checkShape(name, &array->shape).message.empty())
    return *this;
  if (readEnum(array->dtype) > MxqDTypeI64)
    message = formatv("{0} has dtype {1}, which is no MxqDType", name,
                      readEnum(array->dtype));
  else if (!array->data &&
           countElements({array->shape.sizes, array->shape.rank}) > 0)
    message = formatv("{0} has elements, but its data is null", name);
  return *this;
}

Validator &Validator::checkGpu(const MxqGpu *gpu) {
  if (!gpu)
    return *this;
  return checkIndex("gpu.vendor", readEnum(gpu->vendor), MxqVendorAmd + 1)
      .checkPointer("gpu.allocate", gpu->allocate)
      .checkPointer("gpu.release", gpu->release);
}

Validator &Validator::checkArray(StringRef name, const MxqArray *array) {
  return checkPointer(name, array).checkOptionalArray(name, array);
}

Validator &Validator::checkValue(StringRef name, const MxqValue *value) {
  return value && !value->tensor ? checkArray(name, &value->array)
                                 : checkPointer(name, value);
}

Validator &Validator::checkDestination(const MxqDestination &destination) {
  return checkIndex("destination.dtype", readEnum(destination.dtype),
                    MxqDTypeI64 + 1)
      .checkOptionalArray("out", destination.out);
}

Error Validator::takeError() {
  return message.empty() ? Error::success()
                         : makeError("{0}", std::exchange(message, {}));
}
