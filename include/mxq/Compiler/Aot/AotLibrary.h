//===- AotLibrary.h - A module compiled ahead of time -----------*- C++ -*-===//

#ifndef MXQ_COMPILER_AOT_AOTLIBRARY_H
#define MXQ_COMPILER_AOT_AOTLIBRARY_H

#include "mxq/Compiler/Jit/Function.h"
#include "mxq/Compiler/Module.h"

namespace mxq {

/// Object code that needs only mxq's runtime, and its C header.
class AotLibrary {
public:
  /// The first characters of each generated header.
  static constexpr llvm::StringLiteral kHeaderSignature =
      "// Written by mxq-compile";

  /// The C name of each public function is `prefix`, an underscore, and its
  /// own.
  static llvm::Expected<AotLibrary> compile(std::unique_ptr<Module> module,
                                            LowerOptions options,
                                            llvm::StringRef prefix);
  AotLibrary(AotLibrary &&) noexcept;
  ~AotLibrary();

  /// Call this once.
  void writeObject(llvm::raw_pwrite_stream &stream);
  bool isForHostArchitecture() const;

  std::string header;
  /// The warnings and remarks.
  std::string diagnostics;

private:
  AotLibrary();

  Lowered lowered;
  std::unique_ptr<llvm::TargetMachine> machine;
};

} // namespace mxq

#endif // MXQ_COMPILER_AOT_AOTLIBRARY_H
