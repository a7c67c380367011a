//===- FatalErrors.h - Recovers from LLVM's fatal errors --------*- C++ -*-===//

#ifndef MXQ_SUPPORT_FATALERRORS_H
#define MXQ_SUPPORT_FATALERRORS_H

#include "llvm/Support/Error.h"

namespace llvm {
class LLVMContext;
} // namespace llvm

namespace mxq {

/// Runs `body`. If LLVM reports a fatal error on this thread, as when
/// instruction selection fails, `body` is exited without its destructors.
/// `onFatalError` must then leak the objects that it was modifying.
llvm::Error catchFatalErrors(llvm::function_ref<llvm::Error()> body,
                             llvm::function_ref<void()> onFatalError = nullptr);

/// Reports each error diagnostic of `context` as a fatal error, which can be
/// caught. By default, LLVM would exit.
void makeDiagnosticsFatal(llvm::LLVMContext &context);

} // namespace mxq

#endif // MXQ_SUPPORT_FATALERRORS_H
