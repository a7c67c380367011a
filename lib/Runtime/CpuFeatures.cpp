//===- CpuFeatures.cpp - The instructions that this processor has ---------===//

#include "mxq/Runtime/CpuFeatures.h"

#include <sys/auxv.h>

bool mxq::runtime::hasCpuFeature(std::string_view name) {
#ifdef __x86_64__
  __builtin_cpu_init();
#define MXQ_TEST(feature)                                                      \
  (name == (feature) && __builtin_cpu_supports(feature)) ||
  return MXQ_X86_FEATURES(MXQ_TEST) false;
#else
#define MXQ_TEST(feature, word, bit)                                           \
  (name == (feature) && (getauxval(word) & (bit))) ||
  return MXQ_ARM_FEATURES(MXQ_TEST) false;
#endif
}
