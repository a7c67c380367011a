//===- MachineCode.h - From LLVM IR to code, and into memory ----*- C++ -*-===//

#ifndef MXQ_BACKEND_MACHINECODE_H
#define MXQ_BACKEND_MACHINECODE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/CodeGen.h"
#include "llvm/Support/Error.h"

namespace llvm {
class Function;
class Module;
class TargetMachine;
namespace orc {
class JITDylib;
} // namespace orc
} // namespace llvm

namespace mxq {

/// Tunes `function` for the CPU of `machine`, but limits it to the baseline of
/// the architecture plus `features`.
void restrictFeatures(llvm::Function &function,
                      const llvm::TargetMachine &machine,
                      llvm::ArrayRef<llvm::StringRef> features);

/// Sets the target of `module`, and optimizes it unless the optimization level
/// of `machine` is none.
void optimize(llvm::Module &module, llvm::TargetMachine &machine);
/// These emit assembly or an object file.
std::string emitCode(llvm::Module &module, llvm::TargetMachine &machine,
                     llvm::CodeGenFileType kind);
void emitCode(llvm::Module &module, llvm::TargetMachine &machine,
              llvm::CodeGenFileType kind, llvm::raw_pwrite_stream &stream);

/// Optimizes and emits, unless the cache on disk has the result already.
std::string compileCached(llvm::Module &module, llvm::TargetMachine &machine,
                          llvm::CodeGenFileType kind);

/// A module that has been compiled into this process.
class LoadedCode {
public:
  /// Reads a function's arguments from consecutive 8-byte slots, and stores any
  /// result through the pointer in the slot after them.
  using Entry = void (*)(void *slots);
  using Symbol = std::pair<const char *, void *>;

  /// Adds an entry point for each function. The module may call `symbols`, and
  /// whatever the process exports.
  llvm::Error load(llvm::Module &module, llvm::TargetMachine &machine,
                   llvm::ArrayRef<std::string> functions,
                   llvm::ArrayRef<Symbol> symbols);
  Entry getEntry(size_t function) const { return entries[function]; }

  LoadedCode() = default;
  LoadedCode(const LoadedCode &) = delete;
  ~LoadedCode();

private:
  llvm::orc::JITDylib *library = nullptr;
  std::vector<Entry> entries;
};

} // namespace mxq

#endif // MXQ_BACKEND_MACHINECODE_H
