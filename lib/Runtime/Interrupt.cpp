//===- Interrupt.cpp - Stopping a long call -------------------------------===//

#include "mxq/Runtime/Interrupt.h"

#include <atomic>
#include <ctime>
#include <utility>

static std::atomic<bool (*)()> interruptCheck = nullptr;

void mxq::runtime::setInterruptCheck(bool (*check)()) {
  interruptCheck = check;
}

bool mxq::runtime::shouldStop() {
  static thread_local int64_t lastTenth = 0;
  bool (*check)() = interruptCheck;
  if (!check)
    return false;
  timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  int64_t tenth = now.tv_sec * 10 + now.tv_nsec / 100'000'000;
  return std::exchange(lastTenth, tenth) != tenth && check();
}
