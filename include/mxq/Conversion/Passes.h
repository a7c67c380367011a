//===- Passes.h - Conversions out of the dialect ----------------*- C++ -*-===//

#ifndef MXQ_CONVERSION_PASSES_H
#define MXQ_CONVERSION_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mxq {

/// On a function that C will call: its type, before decomposition.
constexpr llvm::StringLiteral kSignatureAttrName = "mxq.signature";

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "mxq/Conversion/Passes.h.inc"

/// What `--mxq-expand-control-flow` does.
mlir::LogicalResult expandControlFlow(mlir::Operation *root);

} // namespace mxq

#endif // MXQ_CONVERSION_PASSES_H
