//===- TensorOps.cpp - Rewrites ops that cannot be bufferized -------------===//

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Transforms/Transforms.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mxq/Codegen/Common/Tensors.h"
#include "mxq/Conversion/Passes.h"
#include "mxq/Dialect/IR/MxqOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mxq {
#define GEN_PASS_DEF_EXPANDTENSOROPSPASS
#include "mxq/Conversion/Passes.h.inc"
} // namespace mxq

using namespace mlir;
using namespace mxq;
using Index = ArrayRef<Expr>;

static Value mapElements(Emitter &b, Value input, Value output,
                         function_ref<Expr(Expr)> function) {
  return createGeneric(b, input, b.getMultiDimIdentityMap(getRank(input)),
                       output, 0,
                       [&](Index, const Exprs &in) { return function(in[0]); });
}

/// Upstream's decomposition sums in the element type.
static void expandOp(RewriterBase &rewriter, linalg::SoftmaxOp op) {
  if (!op.hasPureTensorSemantics())
    return;
  Emitter b(op);
  Type element = getElementTypeOrSelf(op.getOutput());
  Type wide = element.isF64() ? element : b.getF32Type();
  Value input = mapElements(b, op.getInput(),
                            createEmpty(b, b.getSizes(op.getInput()), wide),
                            [&](Expr x) { return x.convert(wide); });
  auto widened = linalg::SoftmaxOp::create(
      b, input.getType(), input, createEmpty(b, b.getSizes(input), wide),
      op.getDimension());
  Value result = widened.decomposeOperation(b).value().front();
  widened.erase();
  rewriter.replaceOp(op, mapElements(b, result, op.getOutput(), [&](Expr x) {
                       return x.convert(element);
                     }));
}

static void expandOp(RewriterBase &rewriter, linalg::PackOp op) {
  (void)linalg::lowerPack(rewriter, op);
}

static void expandOp(RewriterBase &rewriter, linalg::UnPackOp op) {
  (void)linalg::lowerUnPack(rewriter, op);
}

static void expandOp(RewriterBase &rewriter, tensor::BitcastOp op) {
  Type element = op.getType().getElementType();
  if (!op.getSource().getType().hasRank() || !op.getType().hasRank())
    return;
  Emitter b(op);
  Value result = mapElements(
      b, op.getSource(), createEmpty(b, b.getSizes(op.getSource()), element),
      [&](Expr x) { return x.bitcast(element); });
  rewriter.replaceOp(op, castToShape(b, result, op.getType().getShape()));
}

namespace {
/// Maps a gather's result, or a scatter's source, to the indexed tensor. Its
/// dimensions are those of `indices` but the last, then those of a slice.
struct SliceMapping {
  size_t getBatchRank() const { return getRank(indices) - 1; }
  /// A slice either drops its indexed dimensions, or keeps them with size 1.
  bool isInSlice(int64_t dim) const {
    return !llvm::is_contained(indexedDims, dim) ||
           slicesRank == static_cast<int64_t>(getBatchRank()) + getRank(tensor);
  }

  SmallVector<Value> getTensorIndex(Emitter &b, Index index) const {
    SmallVector<Value> result;
    size_t next = getBatchRank();
    for (int64_t dim : llvm::seq(getRank(tensor))) {
      result.push_back(isInSlice(dim) ? Value(index[next++]) : Value());
      const int64_t *found = llvm::find(indexedDims, dim);
      if (found == indexedDims.end())
        continue;
      Exprs coordinates(index.take_front(getBatchRank()));
      coordinates.push_back(b.index(found - indexedDims.begin()));
      result.back() =
          b.emit<tensor::ExtractOp>(indices, Emitter::unwrap(coordinates))
              .convertSigned(b.getIndexType());
    }
    return result;
  }

  Exprs getSlicesSizes(Emitter &b) const {
    Exprs sizes = b.getSizes(indices);
    sizes.pop_back();
    for (auto [dim, size] : llvm::enumerate(b.getSizes(tensor)))
      if (isInSlice(dim))
        sizes.push_back(llvm::is_contained(indexedDims, dim) ? b.index(1)
                                                             : size);
    return sizes;
  }

  Value tensor;
  Value indices;
  ArrayRef<int64_t> indexedDims;
  int64_t slicesRank;
};
} // namespace

static void expandOp(RewriterBase &rewriter, tensor::GatherOp op) {
  Emitter b(op);
  SliceMapping mapping{op.getSource(), op.getIndices(), op.getGatherDims(),
                       op.getType().getRank()};
  Value result = generateTensor(
      b,
      createEmpty(b, mapping.getSlicesSizes(b), op.getType().getElementType()),
      [&](Index index) {
        return b.emit<tensor::ExtractOp>(op.getSource(),
                                         mapping.getTensorIndex(b, index));
      });
  rewriter.replaceOp(op, castToShape(b, result, op.getType().getShape()));
}

static void expandOp(RewriterBase &rewriter, tensor::ScatterOp op) {
  Emitter b(op);
  SliceMapping mapping{op.getDest(), op.getIndices(), op.getScatterDims(),
                       getRank(op.getSource())};
  Exprs sizes = mapping.getSlicesSizes(b);
  auto insertElement = [&](Expr linearIndex, const Exprs &result) {
    Exprs index = delinearize(linearIndex, sizes);
    Expr element =
        b.emit<tensor::ExtractOp>(op.getSource(), Emitter::unwrap(index));
    return Exprs{b.emit<tensor::InsertOp>(element, result[0],
                                          mapping.getTensorIndex(b, index))};
  };
  rewriter.replaceOp(op, Value(b.loop(0, b.product(sizes), 1, b(op.getDest()),
                                      insertElement)[0]));
}

/// An overflow of the stack would end the process.
static void expandOp(RewriterBase &rewriter, memref::AllocaOp op) {
  constexpr int64_t kMaxStackElements = 4096;
  if (op->getParentOfType<linalg::LinalgOp>() ||
      (op.getType().hasStaticShape() &&
       op.getType().getNumElements() <= kMaxStackElements))
    return;
  rewriter.replaceOpWithNewOp<memref::AllocOp>(
      op, op.getType(), op.getDynamicSizes(), op.getSymbolOperands(),
      op.getAlignmentAttr());
}

/// `--lower-affine` would also fold other ops, and lose their checks.
static LogicalResult lowerAffine(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  populateAffineToStdConversionPatterns(patterns);
  populateAffineToVectorConversionPatterns(patterns);
  affine::populateAffineExpandIndexOpsPatterns(patterns);
  ConversionTarget target(*module.getContext());
  target.addIllegalDialect<affine::AffineDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  return applyPartialConversion(module, target, std::move(patterns));
}

namespace {
struct ExpandTensorOpsPass
    : mxq::impl::ExpandTensorOpsPassBase<ExpandTensorOpsPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      llvm::TypeSwitch<Operation *>(op)
          .Case<linalg::SoftmaxOp, linalg::PackOp, linalg::UnPackOp,
                tensor::BitcastOp, tensor::GatherOp, tensor::ScatterOp,
                memref::AllocaOp>([](auto typed) {
            IRRewriter rewriter(typed.getOperation());
            expandOp(rewriter, typed);
          });
    });
    if (failed(lowerAffine(getOperation())))
      signalPassFailure();
  }
};
} // namespace
