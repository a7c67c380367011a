//===- OptTool.cpp - Runs passes on MLIR files ----------------------------===//

#include "Driver.h"
#include "Tools.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mxq/Compiler/Limits.h"
#include "mxq/Pipelines/Pipelines.h"
#include "mxq/Support/Error.h"
#include "llvm/Support/InitLLVM.h"

using llvm::Error;

/// Upstream's driver truncates its output first, and deletes it on a failure.
static Error optimizeFile(llvm::StringRef inputPath, llvm::StringRef outputPath,
                          mlir::DialectRegistry &registry, bool &hasFailed) {
  if (Error error = mxq::verifyNotInput(outputPath, inputPath))
    return error;
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  bool needsInput = !config.shouldShowDialects() && !config.shouldListPasses();
  std::string message;
  std::unique_ptr<llvm::MemoryBuffer> source =
      needsInput ? mlir::openInputFile(inputPath, &message)
                 : llvm::MemoryBuffer::getMemBuffer("");
  if (!source)
    return mxq::makeError("{0}", message);
  if (Error error = mxq::verifyTextNesting(*source))
    return error;
  Error error = mxq::writeOutput(outputPath, [&](llvm::raw_ostream &out) {
    hasFailed =
        failed(mlir::MlirOptMain(out, std::move(source), registry, config));
    return hasFailed ? mxq::makeError("a pass failed") : Error::success();
  });
  if (!hasFailed)
    return error;
  // MLIR has printed its own diagnostics.
  llvm::consumeError(std::move(error));
  return Error::success();
}

int mxq::runOptTool(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  mxq::registerDialects(registry);
  mlir::registerAllPasses();
  mxq::registerPasses();
  // Importers match ops of dialects that mxq does not link.
  llvm::SmallVector<char *> arguments(argv, argv + argc);
  char allowUnregistered[] = "--allow-unregistered-dialect";
  arguments.insert(arguments.begin() + 1, allowUnregistered);
  auto [inputPath, outputPath] = mlir::registerAndParseCLIOptions(
      argc + 1, arguments.data(), "mxq optimizer driver\n", registry);
  llvm::InitLLVM init(argc, argv);
  bool hasFailed = false;
  int status = reportResult(
      [&] { return optimizeFile(inputPath, outputPath, registry, hasFailed); });
  return hasFailed ? EXIT_FAILURE : status;
}
