//===- VectorOps.cpp - Lowers the module's own vector ops -----------------===//

#include "mlir/Conversion/VectorToSCF/VectorToSCF.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mxq/Conversion/Passes.h"

namespace mxq {
#define GEN_PASS_DEF_EXPANDVECTOROPSPASS
#include "mxq/Conversion/Passes.h.inc"
} // namespace mxq

using namespace mlir;
using namespace mlir::vector;

/// As a transfer, a load or a store of rank 2 or more is split into rows.
template <typename Op>
static LogicalResult convertToTransfer(Op op, PatternRewriter &rewriter) {
  SmallVector<bool> inBounds(op.getVectorType().getRank(), true);
  if (inBounds.size() < 2 ||
      isa<VectorType>(op.getMemRefType().getElementType()))
    return rewriter.notifyMatchFailure(op, "LLVM has this access");
  if constexpr (std::is_same_v<Op, LoadOp>)
    rewriter.replaceOpWithNewOp<TransferReadOp>(op, op.getVectorType(),
                                                op.getBase(), op.getIndices(),
                                                std::nullopt, inBounds);
  else
    rewriter.replaceOpWithNewOp<TransferWriteOp>(
        op, op.getValueToStore(), op.getBase(), op.getIndices(), inBounds);
  return success();
}

/// As a masked one, a load or a store of rank 1 is split into elements.
template <typename Op>
static LogicalResult convertToMasked(Op op, PatternRewriter &rewriter) {
  VectorType type = op.getVectorType();
  if (type.getRank() != 1 ||
      isa<VectorType>(op.getMemRefType().getElementType()))
    return rewriter.notifyMatchFailure(op, "expected a row of scalars");
  Value mask = arith::ConstantOp::create(
      rewriter, op.getLoc(),
      DenseElementsAttr::get(type.clone(rewriter.getI1Type()), true));
  if constexpr (std::is_same_v<Op, LoadOp>)
    rewriter.replaceOpWithNewOp<MaskedLoadOp>(
        op, type, op.getBase(), op.getIndices(), mask,
        ub::PoisonOp::create(rewriter, op.getLoc(), type));
  else
    rewriter.replaceOpWithNewOp<MaskedStoreOp>(
        op, op.getBase(), op.getIndices(), mask, op.getValueToStore());
  return success();
}

static void populateLoweringPatterns(RewritePatternSet &patterns) {
  patterns.add(convertToTransfer<LoadOp>).add(convertToTransfer<StoreOp>);
  populateVectorMaskLoweringPatternsForSideEffectingOps(patterns);
  populateVectorTransferPermutationMapLoweringPatterns(patterns);
  populateVectorToSCFConversionPatterns(
      patterns, VectorTransferToSCFOptions().enableFullUnroll());
  populateVectorTransferLoweringPatterns(patterns, /*maxTransferRank=*/1);
  populateVectorMaskMaterializationPatterns(patterns,
                                            /*force32BitVectorIndices=*/false);
  populateVectorContractLoweringPatterns(patterns, VectorContractLowering::Dot);
  populateVectorMultiReductionLoweringPatterns(
      patterns, VectorMultiReductionLowering::InnerReduction);
  populateVectorTransposeLoweringPatterns(patterns,
                                          VectorTransposeLowering::EltWise);
  populateVectorBitCastLoweringPatterns(patterns);
  populateVectorBroadcastLoweringPatterns(patterns);
  populateVectorFromElementsUnrollPatterns(patterns);
  populateVectorGatherLoweringPatterns(patterns);
  populateVectorInsertExtractStridedSliceTransforms(patterns);
  populateVectorInterleaveLoweringPatterns(patterns);
  populateVectorMaskOpLoweringPatterns(patterns);
  populateVectorRankReducingFMAPattern(patterns);
  populateVectorScanLoweringPatterns(patterns);
  populateVectorShapeCastLoweringPatterns(patterns);
  populateVectorStepLoweringPatterns(patterns);
  populateVectorToElementsUnrollPatterns(patterns);
}

static void populateScalarizingPatterns(RewritePatternSet &patterns) {
  patterns.add(convertToMasked<LoadOp>).add(convertToMasked<StoreOp>);
  populateVectorGatherToConditionalLoadPatterns(patterns);
  populateVectorMaskedLoadStoreEmulationPatterns(patterns);
}

static bool needsExpansion(Operation *op) {
  auto isNotRank1 = [](Type type) {
    auto vector = dyn_cast<VectorType>(type);
    return vector && vector.getRank() != 1;
  };
  if (!isa<BitCastOp, BroadcastOp, ExtractOp, FMAOp, FromElementsOp, InsertOp,
           ReductionOp, ShuffleOp, ToElementsOp>(op))
    return isa_and_present<VectorDialect>(op->getDialect());
  return llvm::any_of(op->getOperandTypes(), isNotRank1) ||
         llvm::any_of(op->getResultTypes(), isNotRank1);
}

namespace {
struct ExpandVectorOpsPass
    : mxq::impl::ExpandVectorOpsPassBase<ExpandVectorOpsPass> {
  using Base::Base;

  void runOnOperation() override {
    applyToVectorOps(populateLoweringPatterns);
    if (scalarizeAccesses)
      applyToVectorOps(populateScalarizingPatterns);
  }

  /// Most modules have none, and are not worth a pass of the greedy driver.
  void applyToVectorOps(void (*populate)(RewritePatternSet &)) {
    auto findVectorOp = [](Operation *op) {
      return needsExpansion(op) ? WalkResult::interrupt()
                                : WalkResult::advance();
    };
    if (!getOperation().walk(findVectorOp).wasInterrupted())
      return;
    RewritePatternSet patterns(&getContext());
    populate(patterns);
    (void)applyPatternsGreedily(getOperation(), std::move(patterns));
  }
};
} // namespace
