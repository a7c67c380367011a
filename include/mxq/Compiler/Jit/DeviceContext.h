//===- DeviceContext.h - Values in the memory of a GPU ----------*- C++ -*-===//

#ifndef MXQ_COMPILER_JIT_DEVICECONTEXT_H
#define MXQ_COMPILER_JIT_DEVICECONTEXT_H

#include "mxq/Format/Tensor.h"
#include "mxq/Runtime/Call.h"

namespace mxq {

/// A GPU, with the stream and the allocator that a call on it uses. A null
/// `DeviceContext *` means the host.
struct DeviceContext : runtime::Queue {
  /// The device's default stream, and its own allocator.
  static DeviceContext createDefault(runtime::Device &device, int ordinal);

  llvm::Expected<Array> allocateArray(const ArrayType &type) const;
  /// These replace `value` with a copy, and wait for the stream.
  llvm::Error copyToDevice(HostValue &value) const;
  llvm::Error copyToHost(HostValue &value) const;

  int ordinal = 0;
};

/// Checks that `value`, which is called `name`, is in the memory of
/// `deviceContext`.
llvm::Error verifyDevice(const llvm::Twine &name, const HostValue &value,
                         const DeviceContext *deviceContext);

} // namespace mxq

#endif // MXQ_COMPILER_JIT_DEVICECONTEXT_H
