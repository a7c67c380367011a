//===- FatalErrors.cpp - Recovers from LLVM's fatal errors ----------------===//

#include "mxq/Support/FatalErrors.h"
#include "mxq/Support/Error.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LLVMContext.h"

#include <csetjmp>
#include <mutex>

using namespace llvm;

static thread_local std::jmp_buf *activeExit = nullptr;
static thread_local std::string fatalReason;

/// If it returns, LLVM ends the process.
static void handleFatalError(void *, const char *reason, bool) {
  if (!activeExit) {
    errs() << "LLVM ERROR: " << reason << '\n';
    return;
  }
  fatalReason = reason;
  std::longjmp(*activeExit, 1);
}

Error mxq::catchFatalErrors(function_ref<Error()> body,
                            function_ref<void()> onFatalError) {
  static std::once_flag once;
  std::call_once(once, [] { install_fatal_error_handler(handleFatalError); });
  std::jmp_buf exit;
  std::jmp_buf *const outer = std::exchange(activeExit, &exit);
  if (setjmp(exit) == 0) {
    Error error = body();
    activeExit = outer;
    return error;
  }
  activeExit = outer;
  if (onFatalError)
    onFatalError();
  return makeError("LLVM cannot compile the module: {0}", fatalReason);
}

void mxq::makeDiagnosticsFatal(LLVMContext &context) {
  context.setDiagnosticHandlerCallBack(
      [](const DiagnosticInfo *diagnostic, void *) {
        if (diagnostic->getSeverity() != DS_Error)
          return;
        std::string message;
        raw_string_ostream stream(message);
        DiagnosticPrinterRawOStream printer(stream);
        diagnostic->print(printer);
        reportFatalUsageError(StringRef(message));
      });
}
