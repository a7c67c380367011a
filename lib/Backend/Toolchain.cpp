//===- Toolchain.cpp - External assemblers and linkers --------------------===//

#include "mxq/Backend/Toolchain.h"

#include "mxq/Support/Error.h"
#include "mxq/Support/Files.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

using namespace llvm;
using namespace mxq;

/// Runs `program flags... input -o output`, on temporary files.
static Expected<std::string>
runFileTool(StringRef program, ArrayRef<StringRef> flags, StringRef contents) {
  SmallString<128> input;
  SmallString<128> output;
  std::error_code code = sys::fs::createTemporaryFile("mxq", "in", input);
  FileRemover inputRemover(input);
  if (!code)
    code = sys::fs::createTemporaryFile("mxq", "out", output);
  FileRemover outputRemover(output);
  if (code)
    return makeError("cannot make a temporary file: {0}", code.message());
  if (Error error = writeFileAtomically(
          input, [&](raw_ostream &out) { out << contents; }))
    return error;

  SmallVector<StringRef> arguments = {program};
  append_range(arguments, flags);
  arguments.append({input, "-o", output});
  if (sys::ExecuteAndWait(program, arguments))
    return makeError("{0} failed", program);
  auto file = MemoryBuffer::getFile(output);
  if (!file)
    return createFileError(output, file.getError());
  return (*file)->getBuffer().str();
}

Expected<std::string> mxq::assembleCubin(StringRef ptx,
                                         StringRef architecture) {
  ErrorOr<std::string> ptxas = sys::findProgramByName("ptxas");
  if (!ptxas)
    return makeError("a cubin needs ptxas, from the CUDA Toolkit, on the PATH; "
                     "--emit=asm gives PTX without it");
  return runFileTool(*ptxas, {"-arch", architecture}, ptx);
}

Expected<std::string> mxq::linkCodeObject(StringRef object) {
  ErrorOr<std::string> lld =
      sys::findProgramByName("ld.lld", {MXQ_LLVM_BIN, "/opt/rocm/llvm/bin"});
  if (!lld)
    lld = sys::findProgramByName("ld.lld");
  if (!lld)
    return makeError(
        "code for an AMD GPU needs ld.lld, from LLVM or ROCm, on the PATH");
  return runFileTool(*lld, {"-shared"}, object);
}

Error mxq::linkSharedLibrary(StringRef object, StringRef runtime,
                             StringRef output) {
  ErrorOr<std::string> linker = sys::findProgramByName("c++");
  if (!linker)
    return makeError(
        "a shared library needs c++ on the PATH; an object file does not");
  // Its threads outlive a dlclose, so its code must too.
  if (sys::ExecuteAndWait(*linker, {*linker, "-shared", "-pthread",
                                    "-Wl,--exclude-libs,ALL,-z,nodelete",
                                    object, runtime, "-ldl", "-o", output}))
    return makeError("{0} failed", *linker);
  return Error::success();
}
