//===- VerifyLowered.cpp - Refuses a module that is half lowered ----------===//

#include "mxq/Conversion/Passes.h"

namespace mxq {
#define GEN_PASS_DEF_VERIFYLOWEREDPASS
#include "mxq/Conversion/Passes.h.inc"
} // namespace mxq

using namespace mlir;

namespace {
struct VerifyLoweredPass : mxq::impl::VerifyLoweredPassBase<VerifyLoweredPass> {
  void runOnOperation() override {
    Operation *culprit = nullptr;
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      bool isLowered = isa<ModuleOp>(op) ||
                       llvm::is_contained({"arm_neon", "llvm", "nvvm", "rocdl"},
                                          op->getName().getDialectNamespace());
      // A cast is only the trace of another op.
      if (!isLowered && (!culprit || isa<UnrealizedConversionCastOp>(culprit)))
        culprit = op;
    });
    if (!culprit)
      return markAllAnalysesPreserved();
    emitError(culprit->getLoc())
        << "mxq cannot lower '" << culprit->getName() << "'";
    signalPassFailure();
  }
};
} // namespace
