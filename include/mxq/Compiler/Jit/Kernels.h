//===- Kernels.h - A program's GPU code, on each device ---------*- C++ -*-===//

#ifndef MXQ_COMPILER_JIT_KERNELS_H
#define MXQ_COMPILER_JIT_KERNELS_H

#include "mxq/Compiler/Jit/DeviceContext.h"
#include "mxq/Simulator/Simulator.h"
#include "mxq/Target/GpuTarget.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mxq {

class Kernels {
public:
  Kernels(llvm::Module &module, const GpuTarget &target, bool simulate);

  /// Returns the code in the form that the driver loads.
  llvm::Expected<runtime::DeviceCode> getLoadableCode() const;
  /// Loads the code on `device`, unless it is loaded there already.
  llvm::Expected<runtime::DeviceState *> loadOnDevice(runtime::Device &device);
  /// The device for host arguments: the simulator, or GPU 0.
  llvm::Expected<DeviceContext> getDefaultDeviceContext();
  /// Null unless the kernels are simulated.
  simulator::Simulator *getSimulator() { return simulated.get(); }

private:
  GpuTarget target;
  runtime::DeviceCode code;
  std::unique_ptr<simulator::Simulator> simulated;
  std::mutex mutex;
  std::map<runtime::Device *, runtime::DeviceState> deviceStates;
};

} // namespace mxq

#endif // MXQ_COMPILER_JIT_KERNELS_H
