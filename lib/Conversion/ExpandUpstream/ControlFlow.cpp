//===- ControlFlow.cpp - Converts scf to cf in linear time ----------------===//

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mxq/Conversion/Passes.h"

namespace mxq {
#define GEN_PASS_DEF_EXPANDCONTROLFLOWPASS
#include "mxq/Conversion/Passes.h.inc"
} // namespace mxq

using namespace mlir;

LogicalResult mxq::expandControlFlow(Operation *root) {
  ConversionTarget target(*root->getContext());
  target
      .addIllegalOp<scf::ExecuteRegionOp, scf::ForOp, scf::ForallOp, scf::IfOp,
                    scf::IndexSwitchOp, scf::ParallelOp, scf::WhileOp>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  SmallVector<Operation *> outermost;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!target.isIllegal(op))
      return WalkResult::advance();
    outermost.push_back(op);
    return WalkResult::skip();
  });
  // Each split then moves only the ops up to the previous one.
  std::ranges::reverse(outermost);
  RewritePatternSet patterns(root->getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  return applyPartialConversion(outermost, target, std::move(patterns));
}

namespace {
struct ExpandControlFlowPass
    : mxq::impl::ExpandControlFlowPassBase<ExpandControlFlowPass> {
  void runOnOperation() override {
    if (failed(mxq::expandControlFlow(getOperation())))
      signalPassFailure();
  }
};
} // namespace
