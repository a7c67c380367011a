//===- Instrument.h - Turns a GPU's module into one for the host -*- C++ -*-==//

#ifndef MXQ_LIB_SIMULATOR_INSTRUMENT_H
#define MXQ_LIB_SIMULATOR_INSTRUMENT_H

#include "Block.h"
#include "mxq/Target/GpuTarget.h"

namespace mxq::simulator {

/// What the instrumented code refers to, by address.
struct Instrumentation {
  std::deque<Site> sites;
  /// The instructions that all threads have run.
  int64_t instructions = 0;
};

/// Fails on an instruction that the architecture does not have, or that has no
/// model. `zeros` stands for any constant that is all zero.
llvm::Error instrument(llvm::Module &module, const GpuTarget &target,
                       char *zeros, Instrumentation &state);

} // namespace mxq::simulator

#endif // MXQ_LIB_SIMULATOR_INSTRUMENT_H
