//===- HoistInvariants.cpp - Moves unchecked ops out of loops -------------===//

#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"
#include "mxq/Dialect/Transforms/CheckEmitter.h"
#include "mxq/Dialect/Transforms/Passes.h"

namespace mxq {
#define GEN_PASS_DEF_HOISTINVARIANTSPASS
#include "mxq/Dialect/Transforms/Passes.h.inc"
} // namespace mxq

using namespace mlir;
using namespace mxq;

static void hoistInvariants(LoopLikeOpInterface loop) {
  moveLoopInvariantCode(
      loop.getLoopRegions(),
      [&](Value value, Region *) { return loop.isDefinedOutsideOfLoop(value); },
      [](Operation *op, Region *) {
        return isPure(op) && !op->hasAttr(kCheckedAttrName);
      },
      [&](Operation *op, Region *) { loop.moveOutOfLoop(op); });
}

namespace {
struct HoistInvariantsPass
    : mxq::impl::HoistInvariantsPassBase<HoistInvariantsPass> {
  void runOnOperation() override { getOperation().walk(hoistInvariants); }
};
} // namespace
