//===- Checker.h - Compares each op with the reference ----------*- C++ -*-===//
//
// Comparing only final results would not do: one sum in another order can flip
// a code in a later `quantize`. So each op is compared where it runs, on the
// operands that it really had.
//
//===----------------------------------------------------------------------===//

#ifndef MXQ_LIB_COMPILER_REFERENCECHECK_CHECKER_H
#define MXQ_LIB_COMPILER_REFERENCECHECK_CHECKER_H

#include "mlir/IR/BuiltinOps.h"
#include "mxq/Format/Tensor.h"
#include "mxq/Runtime/Call.h"

#include <deque>
#include <functional>

namespace mxq {

class Checker {
public:
  /// Makes each op that computes report its operands and result. The code that
  /// comes of `module` must not outlive the checker.
  void instrument(mlir::ModuleOp module);
  /// The functions that such code calls.
  static std::vector<runtime::Symbol> getSymbols();
  /// The first disagreement on this thread since the last call.
  static llvm::Error takeFailure();

  struct Check {
    /// The op's name and location.
    std::string subject;
    /// Of the operands, then the result.
    std::vector<HostType> types;
    std::function<llvm::Error(llvm::ArrayRef<HostValue>)> compare;
  };

private:
  std::deque<Check> checks;
};

} // namespace mxq

#endif // MXQ_LIB_COMPILER_REFERENCECHECK_CHECKER_H
