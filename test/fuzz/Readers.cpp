//===- Readers.cpp - libFuzzer, on the readers of files -------------------===//

#include "Npy.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Parser/Parser.h"
#include "mxq/Dialect/IR/MxqDialect.h"
#include "mxq/Pipelines/Pipelines.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;

/// Whatever parses must print as text that parses to the same.
template <typename Parse>
static void roundTrip(StringRef text, Parse parse) {
  if (auto parsed = parse(text.str());
      parsed && parse(llvm::to_string(parsed)) != parsed)
    llvm::report_fatal_error("it prints as something else");
}

static void readIR(StringRef input) {
  DialectRegistry registry;
  mxq::registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  ScopedDiagnosticHandler quiet(&context, [](Diagnostic &) {});
  if (input.starts_with("!mxq"))
    roundTrip(input, [&](const std::string &text) {
      return parseType(text, &context);
    });
  else if (input.starts_with("#mxq"))
    roundTrip(input, [&](const std::string &text) {
      return parseAttribute(text, &context);
    });
  else if (input.starts_with("ML\xEFR"))
    (void)parseSourceString(input.str(), &context);
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  StringRef input(data, size);
  if (input.starts_with("\x93"))
    llvm::consumeError(mxq::decodeNpy(input).takeError());
  else
    readIR(input);
  return 0;
}
