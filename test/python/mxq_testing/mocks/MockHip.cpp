//===- MockHip.cpp - A libamdhip64.so.7 that only logs --------------------===//

#include "Mock.h"

// This leaves out a template that shares the name of hipMalloc.
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>

#define MXQ_CHECK_HIP(member, cuda, hip, ...)                                  \
  MXQ_CHECK(hip, Result, __VA_ARGS__)
MXQ_DRIVER_FUNCTIONS(MXQ_CHECK_HIP)
MXQ_HIP_FUNCTIONS(MXQ_CHECK)
static_assert(HIP_VERSION_MAJOR == 7);
static_assert(own::kOutOfMemory == hipErrorOutOfMemory);
static_assert(own::kEventWithoutTiming == hipEventDisableTiming);
static_assert(own::kRelaxedCaptureMode == hipStreamCaptureModeRelaxed);
static_assert(offsetof(HipProperties, architecture) ==
              offsetof(hipDeviceProp_t, gcnArchName));

/// One that the tests never use.
static constexpr int kCallersDevice = 5;
static int current = kCallersDevice;

/// Logs a call that needs the right device to be current.
static hipError_t note(const char *call, const void *stream = nullptr) {
  log(call, stream);
  if (breaksCapture(call, stream))
    return hipErrorStreamCaptureUnsupported;
  return current == kCallersDevice ? hipErrorInvalidDevice : hipSuccess;
}

hipError_t hipInit(unsigned) { return hipSuccess; }
const char *hipGetErrorString(hipError_t) { return "mock failure"; }

hipError_t hipGetDevice(int *device) {
  *device = current;
  return current == kCallersDevice ? hipSuccess : hipErrorInvalidDevice;
}

hipError_t hipSetDevice(int device) {
  current = device;
  return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
  std::sprintf(properties->gcnArchName, "gfx%ld:sramecc+:xnack-",
               setting("MOCK_CHIP"));
  return device < 2 ? hipSuccess : hipErrorInvalidDevice;
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
  constexpr int kType = 16;
  constexpr char kSharedObject = 3;
  const auto *bytes = static_cast<const char *>(image);
  *module = reinterpret_cast<hipModule_t>(&current);
  return std::memcmp(bytes + 1, "ELF", 3) == 0 && bytes[kType] == kSharedObject
             ? note("load")
             : hipErrorInvalidImage;
}

hipError_t hipModuleUnload(hipModule_t) { return hipSuccess; }

hipError_t hipModuleGetFunction(hipFunction_t *, hipModule_t, const char *) {
  return hipSuccess;
}

hipError_t hipMalloc(void **pointer, size_t size) {
  *pointer = std::calloc(size, 1);
  return note("allocate");
}

hipError_t hipFree(void *pointer) {
  std::free(pointer);
  return note("free");
}

hipError_t hipMemcpyHtoDAsync(void *to, const void *from, size_t size,
                              hipStream_t stream) {
  std::memcpy(to, from, size);
  return note("upload", stream);
}

hipError_t hipMemcpyDtoHAsync(void *to, void *from, size_t size,
                              hipStream_t stream) {
  std::memcpy(to, from, size);
  return note("download", stream);
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  return note("wait", stream);
}

hipError_t hipModuleLaunchKernel(hipFunction_t, unsigned, unsigned, unsigned,
                                 unsigned, unsigned, unsigned, unsigned,
                                 hipStream_t stream, void **, void **) {
  return note("launch", stream);
}

hipError_t hipStreamIsCapturing(hipStream_t stream,
                                hipStreamCaptureStatus *status) {
  *status = static_cast<hipStreamCaptureStatus>(isCapturing(stream));
  return hipSuccess;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
  *mode = static_cast<hipStreamCaptureMode>(std::exchange(captureMode, *mode));
  return hipSuccess;
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned) {
  *event = static_cast<hipEvent_t>(std::malloc(sizeof(void *)));
  return hipSuccess;
}

hipError_t hipEventDestroy(hipEvent_t event) {
  std::free(event);
  return hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  getEventStream(event) = stream;
  return note("record", stream);
}

/// As if another thread were capturing.
hipError_t hipEventSynchronize(hipEvent_t event) {
  return captureMode == own::kRelaxedCaptureMode
             ? note("host_waits_for", getEventStream(event))
             : hipErrorStreamCaptureUnsupported;
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned) {
  return isCapturing(stream) ? hipErrorStreamCaptureUnsupported
                             : note("stream_waits_for", getEventStream(event));
}
