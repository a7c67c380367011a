//===- Checks.h - Hands failed checks to the runtime ------------*- C++ -*-===//

#ifndef MXQ_LIB_CONVERSION_MXQTORUNTIME_CHECKS_H
#define MXQ_LIB_CONVERSION_MXQTORUNTIME_CHECKS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mxq/Builder/Emitter.h"

namespace mxq {

class CheckLowering {
public:
  explicit CheckLowering(mlir::SymbolTable &symbols) : symbols(symbols) {}

  /// Makes a thread of `kernel` that fails a check fill in a `runtime::Failure`
  /// and return. The kernel gains an argument for each of the messages that
  /// this returns and then, unless there is none, a pointer to that record.
  static mlir::FailureOr<llvm::SmallVector<llvm::StringRef>>
  lowerKernelChecks(mlir::func::FuncOp kernel);
  /// A pointer to `text`, on the host.
  mlir::Value getMessage(Emitter &b, llvm::StringRef text);

  /// Adds the checks of allocations and of recursion, and lowers every check.
  void lowerHostChecks(mlir::ModuleOp module);

private:
  void checkRecursion(mlir::ModuleOp module);

  mlir::SymbolTable &symbols;
  llvm::StringMap<mlir::StringAttr> messageSymbols;
};

} // namespace mxq

#endif // MXQ_LIB_CONVERSION_MXQTORUNTIME_CHECKS_H
