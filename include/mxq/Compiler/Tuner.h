//===- Tuner.h - Searches for the best schedules ----------------*- C++ -*-===//

#ifndef MXQ_COMPILER_TUNER_H
#define MXQ_COMPILER_TUNER_H

#include "mxq/Compiler/Jit/Program.h"

namespace mxq {

/// One run of a program. The unit of `cost` is arbitrary.
struct Trial {
  HostValues results;
  double cost;
};

/// Returns `source` with a schedule on each matmul: the cheapest that it found,
/// of those whose results agree with the initial schedules'. Matmuls of one
/// type share a schedule. Each trial gets a line in `log`.
llvm::Expected<std::string>
tune(llvm::MemoryBufferRef source, const CompileOptions &options,
     llvm::function_ref<llvm::Expected<Trial>(const Program &)> run,
     llvm::raw_ostream &log);

} // namespace mxq

#endif // MXQ_COMPILER_TUNER_H
