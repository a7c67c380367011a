//===- OldGlibc.cpp - Lets the wheel load with glibc before 2.36 ----------===//

#include <cstdint>
#include <random>

/// LLVM's archives call this, and nothing else that is as new.
extern "C" uint32_t arc4random() noexcept { return std::random_device()(); }
