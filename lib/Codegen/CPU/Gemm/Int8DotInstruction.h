//===- Int8DotInstruction.h - Dot products of bytes -------------*- C++ -*-===//

#ifndef MXQ_LIB_CODEGEN_CPU_GEMM_INT8DOTINSTRUCTION_H
#define MXQ_LIB_CODEGEN_CPU_GEMM_INT8DOTINSTRUCTION_H

#include "Microkernel.h"

namespace mxq::cpu {

/// A 32-bit lane sums the products of this many bytes.
constexpr int64_t kBytesPerLane = 4;

/// Multiplies the lhs bytes of a step, which start each packed row, by
/// registers of weights.
class Int8DotInstruction {
public:
  /// Each packed row has an i32 correction term at byte `correctionOffset`.
  static std::unique_ptr<Int8DotInstruction>
  create(KernelEmitter &b, const Encoding &lhs, const Encoding &rhs,
         int64_t stepK, int64_t correctionOffset);
  virtual ~Int8DotInstruction() = default;

  /// The offset that is added to each weight, if the instruction requires
  /// unsigned weights.
  virtual int getWeightOffset() const { return 0; }
  /// The term that cancels the weight offset, for a row with these `bytes`.
  virtual Expr computeCorrection(Expr bytes) const {
    return bytes.emitter().i32(0);
  }
  /// Reorders `weights`, a register for each group of four along K, for tiles
  /// of `tileM` rows.
  virtual Exprs reorderWeights(Exprs weights, int64_t /*tileM*/) const {
    return weights;
  }
  /// Adds the step's products to `partialSums[row][i]`, for each `weights[i]`.
  virtual void emitDots(llvm::ArrayRef<Exprs> weights, const RowTile &tile,
                        int64_t tileM,
                        llvm::MutableArrayRef<Exprs> partialSums) const = 0;
};

} // namespace mxq::cpu

#endif // MXQ_LIB_CODEGEN_CPU_GEMM_INT8DOTINSTRUCTION_H
