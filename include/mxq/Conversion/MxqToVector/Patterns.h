//===- Patterns.h - Lowerings of mxq's vector ops ---------------*- C++ -*-===//

#ifndef MXQ_CONVERSION_MXQTOVECTOR_PATTERNS_H
#define MXQ_CONVERSION_MXQTOVECTOR_PATTERNS_H

#include "mlir/IR/PatternMatch.h"
#include "mxq/Target/CpuTarget.h"

namespace mxq {

/// Whether `op` is one of the `mxq.vector_*` ops.
bool isVectorOp(mlir::Operation *op);

/// Lowers `mxq.vector_decode`, `mxq.vector_encode`, `mxq.vector_unpack` and
/// `mxq.vector_lookup`, of any length, to `arith`, `vector` and `llvm` ops.
void populateVectorCodecPatterns(mlir::RewritePatternSet &patterns,
                                 const CpuTarget &target);

/// Lowers `mxq.vector_dot` to `arm_neon`, `x86vector`, `arith` and `llvm` ops.
/// An op whose instruction `target` lacks does not match.
void populateVectorDotPatterns(mlir::RewritePatternSet &patterns,
                               const CpuTarget &target);

/// Registers `arm_neon` and `x86vector`, and lets `--convert-to-llvm` lower
/// `x86vector`. `registerDialects` calls this.
void registerCpuInstructionDialects(mlir::DialectRegistry &registry);

} // namespace mxq

#endif // MXQ_CONVERSION_MXQTOVECTOR_PATTERNS_H
