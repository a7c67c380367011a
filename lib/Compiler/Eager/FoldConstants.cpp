//===- FoldConstants.cpp - Quantizing large constants ---------------------===//

#include "FoldConstants.h"

#include "mxq/Compiler/Eager/Operators.h"
#include "mxq/Dialect/IR/MxqOps.h"
#include "mxq/Dialect/Transforms/Constants.h"

using namespace mlir;
using namespace mxq;

/// Below this, the scalar reference takes less time than compiling a kernel.
static constexpr int64_t kMinElementCount = 1 << 16;

static void foldConstantQuantize(QuantizeOp op) {
  ScaledTensorType type = op.getType().withLayout({});
  if (ShapedType::isDynamicShape(type.getShape()) ||
      countElements(type.getShape()) < kMinElementCount)
    return;
  QuantizeOptions options{op.getRule(), type.getScaleDims(), std::nullopt};
  if (op.getTensorScale())
    options.tensorScale = evaluateConstant(op.getTensorScale());
  std::optional<Array> input = evaluateConstant(op.getInput());
  if (!input || (op.getTensorScale() && !options.tensorScale))
    return;
  std::optional<Tensor> tensor =
      expectedToOptional(quantize(*input, type.getFormat(), options));
  if (!tensor)
    return;

  ImplicitLocOpBuilder b(op.getLoc(), op);
  op.replaceAllUsesWith(
      b.createOrFold<RelayoutOp>(op.getType(), createConstant(b, *tensor)));
  op.erase();
}

void mxq::quantizeLargeConstants(ModuleOp module) {
  module.walk(foldConstantQuantize);
}
