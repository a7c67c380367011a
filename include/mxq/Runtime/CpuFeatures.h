//===- CpuFeatures.h - The features that code may require -------*- C++ -*-===//

#ifndef MXQ_RUNTIME_CPUFEATURES_H
#define MXQ_RUNTIME_CPUFEATURES_H

#include <string_view>

// LLVM's feature names, and for Arm, the bit of each in the auxiliary vector.
// A compiled library, and JIT code for a named processor, use no other
// features, so checking these shows whether the code can run.
// clang-format off
#define MXQ_X86_FEATURES(X)                                                    \
  X("sse3") X("ssse3") X("sse4.1") X("sse4.2") X("popcnt") X("avx") X("avx2")  \
  X("fma") X("f16c") X("bmi") X("bmi2") X("gfni") X("avxvnni") X("avx512f")    \
  X("avx512bw") X("avx512cd") X("avx512dq") X("avx512vl") X("avx512vbmi")      \
  X("avx512vbmi2") X("avx512vnni") X("avx512bf16")
#define MXQ_ARM_FEATURES(X)                                                    \
  X("dotprod", AT_HWCAP, HWCAP_ASIMDDP) X("i8mm", AT_HWCAP2, HWCAP2_I8MM)
// clang-format on

namespace mxq::runtime {

#define MXQ_NAME(name) name,
#define MXQ_FIRST(name, ...) name,
constexpr const char *kX86Features[] = {MXQ_X86_FEATURES(MXQ_NAME)};
constexpr const char *kArmFeatures[] = {MXQ_ARM_FEATURES(MXQ_FIRST)};
#undef MXQ_NAME
#undef MXQ_FIRST

/// Whether this processor and its operating system support the listed feature
/// `name`.
bool hasCpuFeature(std::string_view name);

} // namespace mxq::runtime

#endif // MXQ_RUNTIME_CPUFEATURES_H
