//===- DeviceContext.cpp - Values in the memory of a GPU ------------------===//

#include "mxq/Compiler/Jit/DeviceContext.h"

#include "mxq/Support/Error.h"

using namespace mxq;
using llvm::Error;
using llvm::Expected;

DeviceContext DeviceContext::createDefault(runtime::Device &device,
                                           int ordinal) {
  auto allocate = [&device](size_t size) { return device.allocate(size); };
  return {{&device, nullptr, allocate}, ordinal};
}

Expected<Array> DeviceContext::allocateArray(const ArrayType &type) const {
  Array array{type, nullptr, ordinal};
  if (Error error =
          toExpected(allocate(array.bytes().size())).moveInto(array.data))
    return error;
  return array;
}

Error DeviceContext::copyToDevice(HostValue &value) const {
  for (Array &array : getArrays(value)) {
    Array source = array;
    if (Error error = allocateArray(source).moveInto(array))
      return error;
    if (Error error =
            toError(device->upload(array.data.get(), source.data.get(),
                                   source.bytes().size(), stream)))
      return error;
  }
  return Error::success();
}

Error DeviceContext::copyToHost(HostValue &value) const {
  for (Array &array : getArrays(value)) {
    if (array.device == Array::kHost)
      continue;
    Array source = array;
    if (Error error = Array::allocate(source).moveInto(array))
      return error;
    if (Error error =
            toError(device->download(array.data.get(), source.data.get(),
                                     source.bytes().size(), stream)))
      return error;
  }
  return Error::success();
}

static std::string describeDevice(int ordinal) {
  return ordinal == Array::kHost ? "the CPU" : "GPU " + std::to_string(ordinal);
}

Error mxq::verifyDevice(const llvm::Twine &name, const HostValue &value,
                        const DeviceContext *deviceContext) {
  const auto *tensor = std::get_if<Tensor>(&value);
  int actual = (tensor ? tensor->codes() : std::get<Array>(value)).device;
  int expected = deviceContext ? deviceContext->ordinal : Array::kHost;
  if (actual == expected)
    return Error::success();
  return makeError("{0} is on {1}, and must be on {2}", name,
                   describeDevice(actual), describeDevice(expected));
}
