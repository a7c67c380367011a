//===- NarrowToBytes.cpp - Keeps narrow floats from upstream --------------===//

#include "NarrowFloats.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mxq/Import/Common/ImportUtils.h"
#include "mxq/Import/Passes.h"

namespace mxq {
#define GEN_PASS_DEF_CONVERTNARROWFLOATSTOBYTESPASS
#include "mxq/Import/Passes.h.inc"
} // namespace mxq

using namespace mlir;
using namespace mxq;

static WalkResult verifyRegistered(Operation *op) {
  if (op->isRegistered())
    return WalkResult::advance();
  return op->emitOpError(
      "is of a dialect that mxq does not know: lower it to linalg first");
}

namespace {
struct ConvertNarrowFloatsToBytesPass
    : mxq::impl::ConvertNarrowFloatsToBytesPassBase<
          ConvertNarrowFloatsToBytesPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (module.walk(verifyRegistered).wasInterrupted())
      return signalPassFailure();
    if (!usesNarrowFloats(module))
      return;
    convertElementwiseToLinalg(module);
    if (failed(packBoundaries(module)) || failed(convertToBytes(module)))
      return signalPassFailure();
    cleanUpImport(module);
  }
};
} // namespace
