//===- Driver.cpp - What mxq-compile and mxq-run share --------------------===//

#include "Driver.h"

#include "mxq/Compiler/Module.h"
#include "mxq/Support/Error.h"
#include "mxq/Support/FatalErrors.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/WithColor.h"

#include <unistd.h>

using namespace llvm;
using namespace mxq;

cl::OptionCategory &mxq::getToolFlags() {
  static cl::OptionCategory category("Options");
  return category;
}

namespace {
struct CommonFlags {
  cl::opt<std::string> inputPath{cl::Positional, cl::Required,
                                 cl::desc("<module.mlir>"),
                                 cl::cat(getToolFlags())};
  MXQ_LOWER_OPTIONS(MXQ_DECLARE_TOOL_FLAG)
};
} // namespace

static ManagedStatic<CommonFlags> commonFlags;

int mxq::runTool(int argc, char **argv, StringRef overview,
                 function_ref<Error()> body) {
  InitLLVM init(argc, argv);
  *commonFlags; // Registers them.
  cl::HideUnrelatedOptions(getToolFlags());
  cl::ParseCommandLineOptions(argc, argv, overview);
  return reportResult(body);
}

int mxq::reportResult(function_ref<Error()> body) {
  Error error = catchFatalErrors(body);
  if (!error)
    return EXIT_SUCCESS;
  std::string message = toString(std::move(error));
  // A diagnostic from MLIR starts with its location, and says "error" itself.
  (StringRef(message).contains("error: ") ? errs() : WithColor::error())
      << message << '\n';
  return EXIT_FAILURE;
}

LowerOptions mxq::getLowerOptions() { return readOptions(*commonFlags); }

Expected<std::unique_ptr<MemoryBuffer>> mxq::readInputFile() {
  auto file = MemoryBuffer::getFileOrSTDIN(
      commonFlags->inputPath, /*IsText=*/false,
      /*RequiresNullTerminator=*/true, mxq::Module::kSourceAlignment);
  if (!file)
    return createFileError(commonFlags->inputPath, file.getError());
  return std::move(*file);
}

StringRef mxq::getInputPath() { return commonFlags->inputPath; }

Error mxq::verifyNotInput(StringRef outputPath, StringRef inputPath) {
  sys::fs::file_status input;
  sys::fs::file_status output;
  if (outputPath != "-" && !sys::fs::status(outputPath, output) &&
      !(inputPath == "-" ? sys::fs::status(STDIN_FILENO, input)
                         : sys::fs::status(inputPath, input)) &&
      sys::fs::is_regular_file(input) && sys::fs::equivalent(input, output))
    return makeError("the output '{0}' would replace the input '{1}'",
                     outputPath, inputPath);
  return Error::success();
}

Error mxq::writeOutput(StringRef path,
                       function_ref<Error(raw_ostream &)> write) {
  if (bool isSpecial = false; sys::fs::is_other(path, isSpecial) || !isSpecial)
    return writeToOutput(path, write);
  // A rename would replace the device or the pipe itself.
  std::error_code code;
  raw_fd_ostream stream(path, code);
  return code ? createFileError(path, code) : write(stream);
}

Error mxq::writeFile(StringRef path, ArrayRef<StringRef> pieces) {
  return writeOutput(path, [&](raw_ostream &out) {
    for (StringRef piece : pieces)
      out << piece;
    return Error::success();
  });
}
