//===- Files.h - Atomic file writes -----------------------------*- C++ -*-===//

#ifndef MXQ_SUPPORT_FILES_H
#define MXQ_SUPPORT_FILES_H

#include "llvm/Support/Error.h"

namespace mxq {

/// Before the umask.
constexpr unsigned kDefaultFileMode = 0666;

/// `write` gets the path of a new file, which then replaces `path`. Unlike
/// `llvm::writeToOutput`, these install no signal handler in their host.
llvm::Error replaceFile(llvm::StringRef path,
                        llvm::function_ref<llvm::Error(llvm::StringRef)> write,
                        unsigned mode = kDefaultFileMode);
llvm::Error
writeFileAtomically(llvm::StringRef path,
                    llvm::function_ref<void(llvm::raw_pwrite_stream &)> write,
                    unsigned mode = kDefaultFileMode);

} // namespace mxq

#endif // MXQ_SUPPORT_FILES_H
