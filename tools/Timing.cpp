//===- Timing.cpp - Times a function --------------------------------------===//

#include "Timing.h"

#include "mxq/Compiler/Jit/Kernels.h"
#include "mxq/Support/Error.h"

using namespace llvm;
using namespace mxq;

/// Makes the allocator reuse unreferenced blocks, which is safe on one stream.
static void cacheAllocations(DeviceContext &deviceContext) {
  deviceContext.allocate =
      [allocate = deviceContext.allocate,
       cache = std::multimap<size_t, std::shared_ptr<void>>()](
          size_t size) mutable -> runtime::StatusOr<std::shared_ptr<void>> {
    for (const auto &entry : make_range(cache.equal_range(size)))
      if (entry.second.use_count() == 1)
        return entry.second;
    runtime::StatusOr<std::shared_ptr<void>> block = allocate(size);
    if (block)
      cache.emplace(size, *block);
    return block;
  };
}

static Expected<std::vector<double>>
measureRepeatedly(std::chrono::milliseconds duration,
                  function_ref<Error()> body) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  auto end = Clock::now() + duration;
  while (times.size() < 5 || Clock::now() < end) {
    auto start = Clock::now();
    if (Error error = body())
      return error;
    times.push_back(
        std::chrono::duration<double, std::micro>(Clock::now() - start)
            .count());
  }
  sort(times);
  return times;
}

Expected<std::vector<double>>
mxq::timeCalls(const mxq::Function &function, const ArgumentList &arguments,
               std::chrono::milliseconds duration) {
  if (!function.kernels)
    return measureRepeatedly(duration, [&] {
      return callFunction(function, arguments.values).takeError();
    });

  Expected<DeviceContext> deviceContext =
      function.kernels->getDefaultDeviceContext();
  if (!deviceContext)
    return deviceContext.takeError();
  cacheAllocations(*deviceContext);
  ArgumentList onDevice;
  for (auto [parameter, argument] :
       zip_equal(function.parameters, arguments.values)) {
    HostValue value = toHostValue(argument);
    if (Error error = parameter.kind == Parameter::Kind::Scalar
                          ? Error::success()
                          : deviceContext->copyToDevice(value))
      return error;
    onDevice.add(value);
  }
  return measureRepeatedly(duration, [&] {
    if (Error error = callFunction(function, onDevice.values, &*deviceContext)
                          .takeError())
      return error;
    // An empty copy still waits for the stream.
    return toError(deviceContext->device->download(nullptr, nullptr, 0,
                                                   deviceContext->stream));
  });
}
