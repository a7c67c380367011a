//===- CompileTool.cpp - Compiles a module ahead of time ------------------===//

#include "Driver.h"
#include "Tools.h"
#include "mxq/Backend/MachineCode.h"
#include "mxq/Backend/Toolchain.h"
#include "mxq/Compiler/Aot/AotLibrary.h"
#include "mxq/Support/Error.h"
#include "mxq/Support/Files.h"
#include "mxq/Target/CpuTarget.h"
#include "mxq/Target/GpuTarget.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/ScopedPrinter.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;
using namespace mxq;

namespace {
enum class Output : uint8_t {
  Assembly,
  Cubin,
  CodeObject,
  LLVM,
  Object,
  Shared
};

struct CompileFlags {
  cl::opt<Output> output{
      "emit", cl::desc("What to write; by default, what -o ends in: .so or .o"),
      cl::values(
          clEnumValN(Output::Assembly, "asm", "Assembly; PTX for NVIDIA"),
          clEnumValN(Output::Cubin, "cubin", "Machine code for NVIDIA"),
          clEnumValN(Output::CodeObject, "hsaco", "A code object for AMD"),
          clEnumValN(Output::LLVM, "llvm", "Optimized LLVM IR"),
          clEnumValN(Output::Object, "object",
                     "An object file, and a C header"),
          clEnumValN(Output::Shared, "shared",
                     "A shared library, and a C header")),
      cl::cat(getToolFlags())};
  cl::opt<std::string> outputPath{
      "o", cl::init("-"), cl::desc("Where to write it"), cl::value_desc("file"),
      cl::cat(getToolFlags())};
};
} // namespace

static ManagedStatic<CompileFlags> compileFlags;

template <typename Target>
static Error emitOutput(llvm::Module &module, StringRef name,
                        std::vector<mxq::Constant> constants = {}) {
  std::unique_ptr<TargetMachine> machine =
      cantFail(Target::get(name)).createTargetMachine();
  optimize(module, *machine);
  embedConstants(module, std::move(constants));
  if (compileFlags->output == Output::LLVM)
    return writeFile(compileFlags->outputPath, {to_string(module)});
  Expected<std::string> code =
      emitCode(module, *machine,
               compileFlags->output == Output::CodeObject
                   ? CodeGenFileType::ObjectFile
                   : CodeGenFileType::AssemblyFile);
  if (code && compileFlags->output == Output::Cubin)
    code = assembleCubin(*code, name);
  else if (compileFlags->output == Output::CodeObject)
    code = linkCodeObject(*code);
  return code ? writeFile(compileFlags->outputPath, {*code}) : code.takeError();
}

static Error writeObject(AotLibrary library, StringRef path) {
  return writeFileAtomically(
      path, [&](raw_pwrite_stream &stream) { library.writeObject(stream); });
}

static Error writeShared(AotLibrary library, StringRef runtime,
                         StringRef path) {
  if (!library.isForHostArchitecture())
    return makeError(
        "a shared library must be for this architecture: write an object file, "
        "and link it with a runtime that is built for the target");
  std::string object = (path + ".o").str();
  FileRemover remover(object);
  if (Error error = writeObject(std::move(library), object))
    return error;
  return linkSharedLibrary(object, runtime, path);
}

static bool isGeneratedHeader(StringRef path) {
  auto file = MemoryBuffer::getFile(path);
  return file && (*file)->getBuffer().starts_with(AotLibrary::kHeaderSignature);
}

/// `libmodel.so` and `model.o` both have `model.h`, and `model_` before names.
static Error emitLibrary(std::unique_ptr<mxq::Module> module,
                         const LowerOptions &options, StringRef runtime) {
  StringRef name =
      sys::path::filename(compileFlags->outputPath).split('.').first;
  if (compileFlags->output == Output::Shared && name != "lib")
    name.consume_front("lib");
  SmallString<128> headerPath =
      sys::path::parent_path(compileFlags->outputPath);
  sys::path::append(headerPath, name + ".h");
  if (compileFlags->outputPath == "-" || headerPath == compileFlags->outputPath)
    return makeError("-o must name the library, beside which its header goes");

  if (Error error = verifyNotInput(headerPath, getInputPath()))
    return error;
  if (sys::fs::exists(headerPath) && !isGeneratedHeader(headerPath))
    return makeError(
        "'{0}' was not written by mxq-compile, and is not replaced: "
        "move it, or give -o another name",
        headerPath);

  Expected<AotLibrary> library =
      AotLibrary::compile(std::move(module), options, name);
  if (!library)
    return library.takeError();
  errs() << library->diagnostics;
  std::string header = library->header;
  auto link = [&](StringRef path) {
    return writeShared(std::move(*library), runtime, path);
  };
  if (Error error =
          compileFlags->output == Output::Shared
              ? replaceFile(compileFlags->outputPath, link)
              : writeObject(std::move(*library), compileFlags->outputPath))
    return error;
  return writeFile(headerPath, {header});
}

static Error compileInput(StringRef runtime) {
  if (Error error = verifyNotInput(compileFlags->outputPath, getInputPath()))
    return error;
  if (!compileFlags->output.getNumOccurrences()) {
    StringRef extension = sys::path::extension(compileFlags->outputPath);
    if (extension != ".so" && extension != ".o")
      return makeError(
          "--emit is needed, unless -o ends in .so or .o, but -o is '{0}'",
          compileFlags->outputPath);
    compileFlags->output = extension == ".so" ? Output::Shared : Output::Object;
  }
  LowerOptions options = getLowerOptions();
  bool isAmd = GpuTarget::isAmdName(options.target);
  if (compileFlags->output == Output::Cubin &&
      (isAmd || !GpuTarget::isGpuName(options.target)))
    return makeError("a cubin needs one of NVIDIA's GPUs, not '{0}'",
                     options.target);
  if (compileFlags->output == Output::CodeObject && !isAmd)
    return makeError("a code object needs one of AMD's GPUs, not '{0}'",
                     options.target);
  Expected<std::unique_ptr<MemoryBuffer>> source = readInputFile();
  if (!source)
    return source.takeError();

  auto module = std::make_unique<mxq::Module>();
  if (Error error = module->parse(std::move(*source)))
    return error;
  if (compileFlags->output == Output::Object ||
      compileFlags->output == Output::Shared)
    return emitLibrary(std::move(module), options, runtime);
  if (Error error = module->import(options))
    return error;
  if (Error error = module->plan(options))
    return error;
  Expected<Lowered> lowered = module->lower(options);
  if (!lowered)
    return lowered.takeError();
  errs() << module->takeDiagnostics();
  return lowered->device
             ? emitOutput<GpuTarget>(*lowered->device, options.target)
             : emitOutput<CpuTarget>(*lowered->host, options.target,
                                     std::move(lowered->constants));
}

int mxq::runCompileTool(int argc, char **argv, const char *runtime) {
  *compileFlags; // Registers them.
  return runTool(argc, argv, "Compiles an mxq module\n",
                 [&] { return compileInput(runtime); });
}
