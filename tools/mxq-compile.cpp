//===- mxq-compile.cpp - Compiles a module ahead of time ------------------===//

#include "Tools.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

int main(int argc, char **argv) {
  // This relative path is the same in a build and in an installation.
  llvm::SmallString<128> runtime(
      llvm::sys::fs::getMainExecutable(nullptr, nullptr));
  llvm::sys::path::remove_filename(runtime);
  llvm::sys::path::append(runtime, "..", MXQ_RUNTIME_ARCHIVE);
  return mxq::runCompileTool(argc, argv, runtime.c_str());
}
