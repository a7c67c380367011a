//===- Arguments.h - Arguments from files, or at random ---------*- C++ -*-===//

#ifndef MXQ_TOOLS_ARGUMENTS_H
#define MXQ_TOOLS_ARGUMENTS_H

#include "mxq/Compiler/Eager/Operators.h"

namespace mxq {

/// A source is a .npy file, or `random`. Random values repeat from run to run.
/// Imported weights are prepared here, once.
llvm::Expected<ArgumentList> loadArguments(const Function &function,
                                           std::vector<std::string> sources,
                                           int64_t dynamicSize);

} // namespace mxq

#endif // MXQ_TOOLS_ARGUMENTS_H
