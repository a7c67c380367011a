//===- Function.h - Calling a compiled function -----------------*- C++ -*-===//

#ifndef MXQ_COMPILER_JIT_FUNCTION_H
#define MXQ_COMPILER_JIT_FUNCTION_H

#include "mxq/Backend/MachineCode.h"
#include "mxq/Compiler/Jit/DeviceContext.h"
#include "mxq/Format/CallingConvention.h"

namespace mxq {

class Kernels;

using HostValues = llvm::SmallVector<HostValue, 2>;

struct Function {
  /// A parameter that replaces several parameters of the source function.
  struct Preparation {
    const Function *prepare;
    /// Their indices in the source function. The new parameter is at the first.
    llvm::SmallVector<int64_t, 2> sources;
  };

  /// The parameters before any were merged.
  std::vector<Parameter> getSourceParameters() const;
  /// Checks the arguments, whose layouts must be those of the parameters. Only
  /// a `Buffer` is written to, and on the host it may overlap a tensor. Safe on
  /// any number of threads at once.
  ///
  /// With a `deviceContext`, arguments and results are on that device, and the
  /// call is asynchronous. Without one they are on the host, and are copied to
  /// and from the GPU if the function was compiled for one.
  llvm::Expected<HostValues>
  call(llvm::ArrayRef<HostValue> provided,
       const DeviceContext *deviceContext = nullptr) const;

  std::string name;
  std::vector<Parameter> parameters;
  std::vector<Parameter> results;
  std::vector<Preparation> preparations;
  /// Whether the compiler added it, as another function's `prepare`.
  bool isPreparation = false;
  LoadedCode::Entry entry = nullptr;
  /// Null for a CPU target.
  Kernels *kernels = nullptr;
  /// Whether the code was compiled to check itself against the reference.
  bool isChecked = false;
};

} // namespace mxq

#endif // MXQ_COMPILER_JIT_FUNCTION_H
