//===- LlvmTarget.cpp - LLVM's code generators ----------------------------===//

#include "LlvmTarget.h"

#include "llvm/Support/TargetSelect.h"

#include <mutex>

// Naming only these keeps the others out of a static link.
#define MXQ_INITIALIZE(Name)                                                   \
  LLVMInitialize##Name##TargetInfo();                                          \
  LLVMInitialize##Name##Target();                                              \
  LLVMInitialize##Name##TargetMC();                                            \
  LLVMInitialize##Name##AsmPrinter()

const llvm::Target *mxq::lookupLlvmTarget(const llvm::Triple &triple) {
  static std::once_flag once;
  std::call_once(once, [] {
    MXQ_INITIALIZE(AArch64);
    MXQ_INITIALIZE(AMDGPU);
    MXQ_INITIALIZE(NVPTX);
    MXQ_INITIALIZE(X86);
  });
  std::string ignored;
  return llvm::TargetRegistry::lookupTarget(triple, ignored);
}
