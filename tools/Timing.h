//===- Timing.h - Times a function ------------------------------*- C++ -*-===//

#ifndef MXQ_TOOLS_TIMING_H
#define MXQ_TOOLS_TIMING_H

#include "Arguments.h"

#include <chrono>

namespace mxq {

/// The microseconds of each of at least five calls, in ascending order. For a
/// GPU, the arguments are copied once, and no time goes into allocating.
llvm::Expected<std::vector<double>>
timeCalls(const Function &function, const ArgumentList &arguments,
          std::chrono::milliseconds duration);

} // namespace mxq

#endif // MXQ_TOOLS_TIMING_H
