//===- nn-opt.cpp - A compiler that lowers through mxq --------------------===//

#include "mlir/Pass/Pass.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "mxq/Dialect/IR/MxqOps.h"
#include "mxq/Pipelines/Pipelines.h"

using namespace mlir;

namespace {

/// `x` times the transpose of `weights`.
struct LinearOp
    : Op<LinearOp, OpTrait::NOperands<2>::Impl, OpTrait::OneResult> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LinearOp)
  using Op::Op;

  static StringRef getOperationName() { return "nn.linear"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }
};

struct NnDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(NnDialect)

  explicit NnDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<NnDialect>()) {
    addOperations<LinearOp>();
  }
  static StringRef getDialectNamespace() { return "nn"; }
};

} // namespace

static Value quantize(OpBuilder &b, Value floats, StringRef format) {
  mxq::TensorSpec spec{cantFail(mxq::Format::parse(format)),
                       mxq::Shape(mxq::getLogicalShape(floats.getType()))};
  return mxq::QuantizeOp::create(
      b, floats.getLoc(), mxq::ScaledTensorType::get(b.getContext(), spec),
      floats, Value(), mxq::RuleAttr());
}

static LogicalResult lowerLinear(LinearOp op, PatternRewriter &rewriter) {
  Value x = quantize(rewriter, op.getOperand(0), "q8");
  Value weights = quantize(rewriter, op.getOperand(1), "mxfp4");
  rewriter.replaceOpWithNewOp<mxq::ScaledMatmulOp>(op, op->getResultTypes(),
                                                   ValueRange{x, weights});
  return success();
}

namespace {
struct NnToMxq : PassWrapper<NnToMxq, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(NnToMxq)

  StringRef getArgument() const override { return "nn-to-mxq"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<mxq::MxqDialect>();
  }

  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    walkAndApplyPatterns(getOperation(), std::move(patterns.add(lowerLinear)));
  }
};
} // namespace

int main(int argc, char **argv) {
  DialectRegistry registry;
  registry.insert<NnDialect>();
  mxq::registerDialects(registry);
  registerPass([] { return std::make_unique<NnToMxq>(); });
  mxq::registerPasses();
  return asMainReturnCode(MlirOptMain(argc, argv, "nn optimizer\n", registry));
}
