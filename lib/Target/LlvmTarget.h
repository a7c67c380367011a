//===- LlvmTarget.h - LLVM's code generators --------------------*- C++ -*-===//

#ifndef MXQ_LIB_TARGET_LLVMTARGET_H
#define MXQ_LIB_TARGET_LLVMTARGET_H

#include "llvm/MC/TargetRegistry.h"

namespace mxq {

/// Null for a triple that mxq does not generate code for.
const llvm::Target *lookupLlvmTarget(const llvm::Triple &triple);

} // namespace mxq

#endif // MXQ_LIB_TARGET_LLVMTARGET_H
