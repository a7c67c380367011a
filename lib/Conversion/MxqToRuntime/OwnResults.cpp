//===- OwnResults.cpp - An allocation for each result ---------------------===//

#include "OwnResults.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mxq/Conversion/Passes.h"

namespace mxq {
#define GEN_PASS_DEF_OWNRESULTSPASS
#include "mxq/Conversion/Passes.h.inc"
} // namespace mxq

using namespace mlir;
using namespace mxq;

memref::AllocOp mxq::findAllocation(OpOperand &result) {
  Operation *op = result.get().getDefiningOp();
  while (isa_and_present<memref::CastOp, memref::CollapseShapeOp,
                         memref::ExpandShapeOp>(op))
    op = op->getOperand(0).getDefiningOp();
  auto alloc = dyn_cast_if_present<memref::AllocOp>(op);
  return alloc && alloc->getBlock() == result.getOwner()->getBlock() ? alloc
                                                                     : nullptr;
}

static void ownResults(func::ReturnOp op) {
  if (!op->getParentOp()->hasAttr(kSignatureAttrName))
    return;
  DenseSet<Operation *> usedAllocations = {nullptr};
  for (OpOperand &result : op->getOpOperands()) {
    auto type = dyn_cast<MemRefType>(result.get().getType());
    if (!type || usedAllocations.insert(findAllocation(result)).second)
      continue;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    Value copy = memref::AllocOp::create(
        b, memref::getMixedSizes(b, op.getLoc(), result.get()),
        type.getElementType());
    linalg::CopyOp::create(b, result.get(), copy);
    result.set(b.createOrFold<memref::CastOp>(type, copy));
  }
}

namespace {
struct OwnResultsPass : mxq::impl::OwnResultsPassBase<OwnResultsPass> {
  void runOnOperation() override { getOperation().walk(ownResults); }
};
} // namespace
