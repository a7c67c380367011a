//===- Limits.h - Rejects modules that would crash LLVM ---------*- C++ -*-===//

#ifndef MXQ_COMPILER_LIMITS_H
#define MXQ_COMPILER_LIMITS_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace mxq {

/// MLIR's parser, verifier and passes recurse, and would overflow the stack.
constexpr int kMaxNestingDepth = 256;
/// For attributes, types and locations, which aliases nest without brackets.
constexpr int kMaxAttributeDepth = 2048;
/// LLVM's instruction selection aborts on much longer ones.
constexpr int64_t kMaxVectorElements = 1 << 14;

/// Checks the brackets of a source that is text, before it is parsed.
llvm::Error verifyTextNesting(llvm::MemoryBufferRef source);
/// Checks a module that has not been verified. One that is too deep for its own
/// destructor is destroyed here.
mlir::LogicalResult verifyLimits(mlir::OwningOpRef<mlir::ModuleOp> &module);

} // namespace mxq

#endif // MXQ_COMPILER_LIMITS_H
