//===- Module.h - Parses and lowers a module --------------------*- C++ -*-===//

#ifndef MXQ_COMPILER_MODULE_H
#define MXQ_COMPILER_MODULE_H

#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "mxq/Pipelines/Pipelines.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/SourceMgr.h"

namespace mxq {

/// A resource. These stay out of LLVM, which would copy each several times.
struct Constant {
  /// Its declaration in the host's module.
  std::string symbol;
  std::shared_ptr<mlir::AsmResourceBlob> blob;
};

/// It may outlive its module.
struct Lowered {
  std::unique_ptr<llvm::LLVMContext> context;
  std::unique_ptr<llvm::Module> host;
  /// The kernels, for a GPU target.
  std::unique_ptr<llvm::Module> device;
  std::vector<Constant> constants;
};

/// Sets the initializers of the declarations in `module`, and frees the blobs.
void embedConstants(llvm::Module &module, std::vector<Constant> constants);

/// Owns a module and its context. A step that fails returns the diagnostics,
/// with their locations and source lines, as its error.
class Module {
public:
  /// Resources in bytecode are read without a copy, so they must be aligned.
  static constexpr llvm::Align kSourceAlignment = llvm::Align::Constant<4096>();

  /// An empty module.
  Module();
  ~Module();

  llvm::Error parse(std::unique_ptr<llvm::MemoryBuffer> source);
  mlir::ModuleOp get() { return *module; }

  llvm::Error import(const LowerOptions &options);
  /// Continues from `import`.
  llvm::Error plan(const LowerOptions &options);
  /// Continues from `plan`, and translates to LLVM IR.
  llvm::Expected<Lowered> lower(const LowerOptions &options);

  /// Takes the remarks and warnings so far.
  std::string takeDiagnostics() { return std::exchange(diagnostics, {}); }

  bool hasWarnings() const { return hasWarned; }

private:
  llvm::Error toError(mlir::LogicalResult result);

  mlir::MLIRContext context;
  std::shared_ptr<llvm::SourceMgr> sources =
      std::make_shared<llvm::SourceMgr>();
  std::string diagnostics;
  bool hasWarned = false;
  llvm::raw_string_ostream stream{diagnostics};
  std::optional<mlir::SourceMgrDiagnosticHandler> handler;
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

} // namespace mxq

#endif // MXQ_COMPILER_MODULE_H
