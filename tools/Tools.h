//===- Tools.h - The tools, as functions ------------------------*- C++ -*-===//
//
// The Python module holds all three, so that a wheel has one copy of LLVM. Each
// therefore makes its flags only when it runs, and a process runs only one.
//
//===----------------------------------------------------------------------===//

#ifndef MXQ_TOOLS_TOOLS_H
#define MXQ_TOOLS_TOOLS_H

namespace mxq {

int runOptTool(int argc, char **argv);
int runRunTool(int argc, char **argv);
/// `runtime` is the path of the archive that shared libraries link.
int runCompileTool(int argc, char **argv, const char *runtime);

} // namespace mxq

#endif // MXQ_TOOLS_TOOLS_H
