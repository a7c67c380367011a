//===- Simulator.h - A GPU that runs on the CPU -----------------*- C++ -*-===//
//
// The simulator compiles a module's own optimized LLVM IR for the host, with
// each access to memory and each of the GPU's instructions turned into a call.
// Threads are fibers. The first fault ends the launch with a report.
//
//===----------------------------------------------------------------------===//

#ifndef MXQ_SIMULATOR_SIMULATOR_H
#define MXQ_SIMULATOR_SIMULATOR_H

#include "mxq/Runtime/Device.h"
#include "mxq/Target/GpuTarget.h"

namespace mxq::simulator {

/// The loads of one launch from one buffer in global memory.
struct BufferLoads {
  int64_t bufferBytes = 0;
  /// Each warp's request counts the 32-byte sectors that it touches.
  int64_t sectors = 0;
  /// The bytes that the lanes requested, and the narrowest single request.
  int64_t bytes = 0;
  int64_t narrowest = 0;
};

/// What one launch did. Instructions are those of LLVM IR, counted by the warp.
struct Counters {
  std::string kernel;
  int64_t instructions = 0;
  int64_t tensorInstructions = 0;
  int64_t sharedBytes = 0;
  int64_t sharedRequests = 0;
  /// The extra passes that requests took because of the banks.
  int64_t bankConflicts = 0;
  int64_t storedSectors = 0;
  std::vector<BufferLoads> loads;
};

class Simulator : public runtime::Device {
public:
  static std::unique_ptr<Simulator> create(const GpuTarget &target);

  /// Starts to keep the counters of each launch.
  virtual void startCounting() = 0;
  virtual std::vector<Counters> takeCounters() = 0;
};

} // namespace mxq::simulator

#endif // MXQ_SIMULATOR_SIMULATOR_H
