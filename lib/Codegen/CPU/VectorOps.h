//===- VectorOps.h - Builders of mxq's vector ops ---------------*- C++ -*-===//

#ifndef MXQ_LIB_CODEGEN_CPU_VECTOROPS_H
#define MXQ_LIB_CODEGEN_CPU_VECTOROPS_H

#include "KernelEmitter.h"
#include "mxq/Dialect/IR/MxqOps.h"

namespace mxq::cpu {

/// Maps the low `bits` of each byte of `bytes` through `getEntry`. The bits
/// above them are ignored.
Expr emitByteLookup(Expr bytes, int bits,
                    llvm::function_ref<uint8_t(uint32_t)> getEntry);

/// Decodes the code in each i32 of `codes`, and multiplies it by `prescale`, a
/// power of two.
Expr emitDecode(const Encoding &encoding, Expr codes, float prescale = 1);

/// Decodes to pairs of bf16, each in an i32. If a word has eight 4-bit codes,
/// pair j is codes j and j + 4. If it has four codes in a byte each, pair j is
/// codes j and j + 2.
Exprs emitDecodeToBf16Pairs(const Encoding &element, Expr words,
                            float prescale);

/// The codes of `values`, in the low byte of each i32.
Expr emitEncode(const Encoding &element, Expr values);

Expr emitDot(DotInstruction instruction, Expr lhs, Expr rhs, Expr accumulator);

} // namespace mxq::cpu

#endif // MXQ_LIB_CODEGEN_CPU_VECTOROPS_H
