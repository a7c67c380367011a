//===- Arguments.h - Arguments that are packed on first use -----*- C++ -*-===//

#ifndef MXQ_COMPILER_JIT_ARGUMENTS_H
#define MXQ_COMPILER_JIT_ARGUMENTS_H

#include "mxq/Compiler/Jit/Function.h"
#include "mxq/Compiler/Jit/SharedTensor.h"

namespace mxq {

using Argument = std::variant<Array, SharedTensor *>;

HostValue toHostValue(const Argument &argument);
/// Replaces `value`, which `toHostValue` returned for `argument`, with the
/// tensor from `reader`. An array is left unchanged.
llvm::Error readArgument(TensorReader &reader, const Argument &argument,
                         HostValue &value,
                         std::optional<Layout> layout = std::nullopt);

/// Arguments, and the tensors among them that the list owns.
struct ArgumentList {
  /// Runs each of the function's preparations whose sources are provided. One
  /// prepared tensor may be passed instead of them.
  static llvm::Expected<ArgumentList>
  prepare(const Function &function, llvm::ArrayRef<Argument> arguments,
          const DeviceContext *deviceContext = nullptr);

  void add(const HostValue &value);

  std::vector<Argument> values;
  std::vector<std::unique_ptr<SharedTensor>> tensors;
};

/// Calls `function`, with each tensor prepared, and in the layout that it
/// reads.
llvm::Expected<HostValues>
callFunction(const Function &function, llvm::ArrayRef<Argument> arguments,
             const DeviceContext *deviceContext = nullptr);

} // namespace mxq

#endif // MXQ_COMPILER_JIT_ARGUMENTS_H
