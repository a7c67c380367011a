//===- Kernels.cpp - A program's GPU code, on each device -----------------===//

#include "mxq/Compiler/Jit/Kernels.h"

#include "mxq/Backend/MachineCode.h"
#include "mxq/Backend/Toolchain.h"
#include "mxq/Support/Error.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

using namespace mxq;
using llvm::Error;
using llvm::Expected;

Kernels::Kernels(llvm::Module &module, const GpuTarget &target, bool simulate)
    : target(target), code{{}, {}, target.sharedBytes} {
  for (const llvm::Function &function : module)
    if (!function.isDeclaration())
      code.kernels.push_back(function.getName().str());
  std::unique_ptr<llvm::TargetMachine> machine = target.createTargetMachine();
  if (!simulate) {
    code.image =
        compileCached(module, *machine,
                      target.isAmd() ? llvm::CodeGenFileType::ObjectFile
                                     : llvm::CodeGenFileType::AssemblyFile);
    return;
  }
  optimize(module, *machine);
  // The simulator takes the IR from which the instructions were selected,
  // unless the back end has by then rewritten it for masks of lanes, as AMD's
  // does.
  if (!target.isAmd())
    emitCode(module, *machine, llvm::CodeGenFileType::AssemblyFile);
  llvm::raw_string_ostream stream(code.image);
  llvm::WriteBitcodeToFile(module, stream);
  simulated = simulator::Simulator::create(target);
}

Expected<runtime::DeviceCode> Kernels::getLoadableCode() const {
  runtime::DeviceCode loadable = code;
  if (target.isAmd() && !simulated)
    if (Error error = linkCodeObject(code.image).moveInto(loadable.image))
      return error;
  return loadable;
}

Expected<runtime::DeviceState *>
Kernels::loadOnDevice(runtime::Device &device) {
  if (simulated && &device != simulated.get())
    return makeError("a simulated function requires its arguments on the CPU, "
                     "but they are on a GPU");
  if (!target.runsOn(device.getArchitecture()))
    return makeError(kDeviceFailure,
                     "code for {0} cannot run on this GPU, which is {1}",
                     target.architecture, device.getArchitecture());
  std::lock_guard<std::mutex> lock(mutex);
  runtime::DeviceState &deviceState = deviceStates[&device];
  if (deviceState.module)
    return &deviceState;
  runtime::DeviceCode loadable;
  if (Error error = getLoadableCode().moveInto(loadable))
    return error;
  if (Error error =
          toExpected(device.load(loadable)).moveInto(deviceState.module))
    return error;
  return &deviceState;
}

Expected<DeviceContext> Kernels::getDefaultDeviceContext() {
  runtime::Device *device = simulated.get();
  if (!device)
    if (Error error = toExpected(runtime::getDevice(
                                     target.isAmd() ? runtime::Vendor::Amd
                                                    : runtime::Vendor::Nvidia,
                                     0))
                          .moveInto(device))
      return error;
  return DeviceContext::createDefault(*device, 0);
}
