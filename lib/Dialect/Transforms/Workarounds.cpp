//===- Workarounds.cpp - Avoids faults of bufferization -------------------===//

#include "Workarounds.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

/// Upstream takes a write at constant indices of 0 to fill its tensor, whatever
/// its rank, permutation and mask, and so does not copy the other elements.
static void applyWorkaround(RewriterBase &rewriter,
                            vector::TransferWriteOp op) {
  if (!op.hasPureTensorSemantics() || op.getIndices().empty() ||
      (op.getPermutationMap().isIdentity() && !op.getMask()))
    return;
  OpOperand &index = op.getIndicesMutable()[0];
  Value zero = arith::ConstantIndexOp::create(rewriter, op.getLoc(), 0);
  index.set(arith::AddIOp::create(rewriter, op.getLoc(), index.get(), zero));
}

/// The verifier rejects most subviews that would hold such a tensor.
static bool isStaticallyEmpty(Value tensor) {
  return llvm::is_contained(cast<ShapedType>(tensor.getType()).getShape(), 0);
}

static SmallVector<Value> reifyDynamicSizes(OpBuilder &builder, Operation *op) {
  ReifiedRankedShapedTypeDims shapes;
  [[maybe_unused]] LogicalResult status =
      reifyResultShapes(builder, op, shapes);
  assert(succeeded(status) && "tensor.concat and tensor.pad reify their shape");
  SmallVector<Value> sizes;
  auto type = cast<ShapedType>(op->getResultTypes()[0]);
  for (auto [dim, size] : llvm::enumerate(shapes.front()))
    if (type.isDynamicDim(dim))
      sizes.push_back(
          getValueOrCreateConstantIndexOp(builder, op->getLoc(), size));
  return sizes;
}

static void applyWorkaround(RewriterBase &rewriter, tensor::ConcatOp op) {
  SmallVector<Value> inputs = op.getInputs();
  llvm::erase_if(inputs, isStaticallyEmpty);
  if (inputs.empty() || isStaticallyEmpty(op))
    rewriter.replaceOpWithNewOp<tensor::EmptyOp>(
        op, op.getType(), reifyDynamicSizes(rewriter, op));
  else
    op.getInputsMutable().assign(inputs);
}

static void applyWorkaround(RewriterBase &rewriter, tensor::PadOp op) {
  if (!isStaticallyEmpty(op.getSource()))
    return;
  auto generate = tensor::GenerateOp::create(
      rewriter, op.getLoc(), op.getType(), reifyDynamicSizes(rewriter, op));
  generate.getBody().takeBody(op.getRegion());
  rewriter.replaceOp(op, generate);
}

void mxq::applyBufferizationWorkarounds(ModuleOp module) {
  module.walk([](Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case<vector::TransferWriteOp, tensor::ConcatOp, tensor::PadOp>(
            [](auto typed) {
              IRRewriter rewriter(typed.getOperation());
              applyWorkaround(rewriter, typed);
            });
  });
}
