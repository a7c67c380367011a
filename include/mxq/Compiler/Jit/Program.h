//===- Program.h - A module compiled into this process ----------*- C++ -*-===//

#ifndef MXQ_COMPILER_JIT_PROGRAM_H
#define MXQ_COMPILER_JIT_PROGRAM_H

#include "mxq/Compiler/Jit/Function.h"
#include "mxq/Compiler/Jit/Kernels.h"
#include "mxq/Compiler/Module.h"
#include "mxq/Target/CpuTarget.h"

namespace mxq {

class Checker;

/// The public functions of a module that has been planned.
llvm::Expected<std::vector<Function>> describeFunctions(mlir::ModuleOp module);

class Program {
public:
  /// Consumes the contents of `module`.
  static llvm::Expected<std::unique_ptr<Program>>
  compile(Module &module, CompileOptions options);
  ~Program();

  /// The public functions. They are valid as long as the program is.
  llvm::ArrayRef<Function> getFunctions() const { return functions; }
  /// The warnings and remarks.
  const std::string &getDiagnostics() const { return diagnostics; }
  bool hasWarnings() const { return hasWarned; }

private:
  Program();
  llvm::Error load(Lowered &lowered, const CpuTarget &host,
                   const CompileOptions &options);

  std::vector<Function> functions;
  std::string diagnostics;
  bool hasWarned = false;
  std::vector<Constant> constants;
  std::unique_ptr<Checker> checker;
  std::unique_ptr<Kernels> kernels;
  LoadedCode code;
};

} // namespace mxq

#endif // MXQ_COMPILER_JIT_PROGRAM_H
