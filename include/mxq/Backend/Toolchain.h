//===- Toolchain.h - External assemblers and linkers ------------*- C++ -*-===//

#ifndef MXQ_BACKEND_TOOLCHAIN_H
#define MXQ_BACKEND_TOOLCHAIN_H

#include "llvm/Support/Error.h"

namespace mxq {

/// Runs the CUDA Toolkit's assembler.
llvm::Expected<std::string> assembleCubin(llvm::StringRef ptx,
                                          llvm::StringRef architecture);
/// Links an object file for an AMD GPU, with lld.
llvm::Expected<std::string> linkCodeObject(llvm::StringRef object);

/// Links an object file and mxq's runtime into a shared library, with the
/// system's C++ compiler.
llvm::Error linkSharedLibrary(llvm::StringRef object, llvm::StringRef runtime,
                              llvm::StringRef output);

} // namespace mxq

#endif // MXQ_BACKEND_TOOLCHAIN_H
