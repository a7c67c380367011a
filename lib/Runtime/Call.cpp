//===- Call.cpp - One call of a compiled function -------------------------===//

#include "mxq/Runtime/Call.h"

#include "mxq/Runtime/FloatMode.h"
#include "mxq/Runtime/TensorMap.h"

#include <algorithm>
#include <utility>

using namespace mxq::runtime;

/// Tasks neither allocate nor fail, so workers never need this.
static thread_local Call *activeCall = nullptr;

Status Failure::toStatus() const {
  std::string text = message;
  for (int64_t value : values)
    if (size_t index = text.find("{}"); index != std::string::npos)
      text.replace(index, 2, std::to_string(value));
  return makeFailure(MxqStatusBadValue, text);
}

Call &Call::getActive() { return *activeCall; }

Status Call::run(void (*entry)(void *), void *arguments) {
  DefaultFloatMode mode;
  Call *outer = std::exchange(activeCall, this);
  if (!setjmp(exit))
    entry(arguments);
  activeCall = outer;
  return status;
}

void Call::parallelFor(Task task, void *captures, int64_t count) {
  runOrAbortCall([&](Call &call) {
    return runtime::parallelFor(task, captures, count,
                                call.queue ? call.queue->threads : Threads());
  });
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

void *Call::allocate(size_t size) {
  // Blocks are identified by their addresses, so none is empty.
  size = std::max<size_t>(size, 1);
  runOrAbortCall([&](Call &call) {
    return (call.queue ? call.queue->allocate(size) : allocateOnHost(size))
        .transform([&](std::shared_ptr<void> block) {
          call.blocks.push_back(std::move(block));
        });
  });
  return activeCall->blocks.back().get();
}

std::shared_ptr<void> Call::takeBlock(const void *block) {
  auto found =
      std::find_if(blocks.rbegin(), blocks.rend(),
                   [&](const auto &owned) { return owned.get() == block; });
  if (found == blocks.rend())
    return nullptr;
  std::shared_ptr<void> owner = std::move(*found);
  blocks.erase(std::prev(found.base()));
  return owner;
}

//===----------------------------------------------------------------------===//
// The device
//===----------------------------------------------------------------------===//

void Call::launch(const Launch *launch) {
  if (launch->blocks <= 0)
    return;
  for (int64_t i = 0; i < launch->tensorMaps; ++i)
    runOrAbortCall([&](Call &) {
      return reinterpret_cast<TensorMap **>(launch->slots)[i]->verify();
    });
  runOrAbortCall([&](Call &call) {
    return call.deviceState->module->launch(*launch, call.queue->stream);
  });
}

static StatusOr<std::shared_ptr<void>>
copyToDevice(const Queue &queue, const void *source, size_t size) {
  StatusOr<std::shared_ptr<void>> block = queue.device->allocate(size);
  if (!block)
    return block;
  if (Status status =
          queue.device->upload(block->get(), source, size, queue.stream);
      !status)
    return forwardError(status);
  return block;
}

static Status launchAndWait(const Launch &launch, const Queue &queue,
                            DeviceState &deviceState) {
  std::lock_guard<std::mutex> lock(deviceState.mutex);
  Failure failure{};
  // Only a record that is known to be zero is kept for the next launch.
  StatusOr<std::shared_ptr<void>> record =
      deviceState.failure ? std::move(deviceState.failure)
                          : copyToDevice(queue, &failure, sizeof(failure));
  if (!record)
    return forwardError(record);
  launch.slots[launch.parameters - 1] =
      reinterpret_cast<intptr_t>(record->get());
  if (Status status = deviceState.module->launch(launch, queue.stream); !status)
    return status;
  if (Status status = queue.device->download(&failure, record->get(),
                                             sizeof(failure), queue.stream);
      !status)
    return status;
  if (failure.message)
    return failure.toStatus();
  deviceState.failure = std::move(*record);
  return {};
}

void Call::launchChecked(const Launch *launch) {
  const Queue &queue = *activeCall->queue;
  if (launch->blocks <= 0 || queue.device->isCapturing(queue.stream))
    return Call::launch(launch);
  runOrAbortCall([&](Call &call) {
    return launchAndWait(*launch, queue, *call.deviceState);
  });
}

bool Call::isSynchronous() { return activeCall->queue->isSynchronous; }

Status Call::download(void *to, const void *from, size_t size) {
  if (const Queue *queue = activeCall->queue; queue && queue->device)
    return queue->device->download(to, from, size, queue->stream);
  std::copy_n(static_cast<const char *>(from), size, static_cast<char *>(to));
  return {};
}

void *Call::findConstant(const void *onHost, size_t size) {
  void *address = nullptr;
  runOrAbortCall([&](Call &call) -> Status {
    std::lock_guard<std::mutex> lock(call.deviceState->mutex);
    std::shared_ptr<void> &cached = call.deviceState->constants[onHost];
    if (!cached) {
      StatusOr<std::shared_ptr<void>> copy =
          copyToDevice(*call.queue, onHost, size);
      if (!copy)
        return forwardError(copy);
      cached = std::move(*copy);
    }
    address = cached.get();
    return {};
  });
  return address;
}
