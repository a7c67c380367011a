//===- Interrupt.h - Stopping a long call -----------------------*- C++ -*-===//

#ifndef MXQ_RUNTIME_INTERRUPT_H
#define MXQ_RUNTIME_INTERRUPT_H

#include "mxq/Runtime/Status.h"

namespace mxq::runtime {

/// `check` returns true to stop the call that its thread is working on.
void setInterruptCheck(bool (*check)());

/// Calls the interrupt check, at most once every 100 ms on each thread.
bool shouldStop();

inline Status makeInterruptedError() {
  return makeFailure(MxqStatusInterrupted, "the call was interrupted");
}

} // namespace mxq::runtime

#endif // MXQ_RUNTIME_INTERRUPT_H
