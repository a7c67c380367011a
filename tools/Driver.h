//===- Driver.h - What mxq-compile and mxq-run share ------------*- C++ -*-===//

#ifndef MXQ_TOOLS_DRIVER_H
#define MXQ_TOOLS_DRIVER_H

#include "mxq/Compiler/Module.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/ManagedStatic.h"

namespace mxq {

/// The tool's own flags. `--help` hides the many that LLVM has.
llvm::cl::OptionCategory &getToolFlags();

/// Declares the flag of an entry in `Pipelines/Options.h`.
// NOLINTBEGIN(bugprone-macro-parentheses): `member` is a declarator.
#define MXQ_DECLARE_TOOL_FLAG(Type, member, flag, initial, help)               \
  llvm::cl::opt<Type> member{flag, llvm::cl::init(initial),                    \
                             llvm::cl::desc(help),                             \
                             llvm::cl::cat(mxq::getToolFlags())};
// NOLINTEND(bugprone-macro-parentheses)

/// Parses the command line, runs `body`, and reports its error.
int runTool(int argc, char **argv, llvm::StringRef overview,
            llvm::function_ref<llvm::Error()> body);

/// Runs `body`, prints its error, and returns the exit status.
int reportResult(llvm::function_ref<llvm::Error()> body);

/// The options from the command line.
LowerOptions getLowerOptions();
llvm::StringRef getInputPath();
/// The contents of the file that the command line names.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> readInputFile();

/// Fails if both are the same file, by whatever names or links.
llvm::Error verifyNotInput(llvm::StringRef outputPath,
                           llvm::StringRef inputPath);
/// These write a file atomically. `-` is standard output.
llvm::Error
writeOutput(llvm::StringRef path,
            llvm::function_ref<llvm::Error(llvm::raw_ostream &)> write);
llvm::Error writeFile(llvm::StringRef path,
                      llvm::ArrayRef<llvm::StringRef> pieces);

} // namespace mxq

#endif // MXQ_TOOLS_DRIVER_H
