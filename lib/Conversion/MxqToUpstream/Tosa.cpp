//===- Tosa.cpp - Exports to TOSA's block-scaled ops ----------------------===//

#include "Exporter.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Tosa/Utils/ConversionUtils.h"
#include "mxq/Support/Error.h"

using namespace mlir;
using namespace mxq;
using llvm::Error;

static constexpr tosa::BlockSize kBlockSize = tosa::BlockSize::BLOCK_SIZE_32;

/// One size of `shape` may be dynamic.
static Value reshape(Emitter &b, Value tensor, ShapeRef shape) {
  auto type = cast<RankedTensorType>(tensor.getType());
  if (static_cast<size_t>(type.getRank()) == shape.size())
    return tensor;
  return tosa::ReshapeOp::create(
      b, type.clone(shape), tensor,
      tosa::getTosaConstShape(b, tosa::convertFromMlirShape(shape)));
}

/// TOSA's matmul has one batch dimension.
static Value addBatch(Emitter &b, Value tensor) {
  Shape shape(getLogicalShape(tensor.getType()));
  if (shape.size() == 2)
    shape.insert(shape.begin(), 1);
  return reshape(b, tensor, shape);
}

static Value castTosaElements(Emitter &b, Value tensor, Type element) {
  auto type = cast<RankedTensorType>(tensor.getType());
  return type.getElementType() == element
             ? tensor
             : tosa::CastOp::create(b, type.clone(element), tensor);
}

namespace {
class TosaExporter final : public Exporter {
  bool splitsBlocks() const override { return false; }

  Error verify(const Format &format) const override {
    if (!format.scale.is(Encoding::Kind::PowerOfTwo) ||
        format.blockSize !=
            tosa::BlockSizeAttr::getBlockSizeValue(kBlockSize) ||
        format.element.str() == "i8")
      return makeError("TOSA has only OCP's formats, and not {0}",
                       format.str());
    return Error::success();
  }

  Error verify(Operation *op) const override {
    if (auto quantize = dyn_cast<QuantizeOp>(op);
        quantize && quantize.getRuleOrDefault() != Rule::Tosa)
      return makeError("the only rule is 'tosa'");
    auto matmul = dyn_cast<ScaledMatmulOp>(op);
    if (!matmul)
      return Error::success();
    auto lhs = dyn_cast<ScaledTensorType>(matmul.getLhs().getType());
    auto rhs = dyn_cast<ScaledTensorType>(matmul.getRhs().getType());
    if (!lhs || !rhs || lhs.getFormat() != rhs.getFormat() || lhs.getRank() > 3)
      return makeError(
          "lhs and rhs must have the same format, and rank 2 or 3");
    for (ShapeRef shape :
         {lhs.getShape(), rhs.getShape(), matmul.getType().getShape()})
      if (shape.size() == 2 && llvm::count(shape, kDynamic) == 2)
        return makeError("a matrix must have a static dimension");
    return Error::success();
  }

  SmallVector<Value> emitQuantize(Emitter &b, const Format &, Value input,
                                  TypeRange results) const override {
    if (getElementTypeOrSelf(input).isF16())
      input = castTosaElements(b, input, b.getF32Type());
    return tosa::CastToBlockScaledOp::create(b, results, input, kBlockSize)
        .getResults();
  }

  Value emitDequantize(Emitter &b, ValueRange input,
                       RankedTensorType result) const override {
    Type type =
        result.getElementType().isF16() ? result.clone(b.getF32Type()) : result;
    return castTosaElements(b,
                            tosa::CastFromBlockScaledOp::create(
                                b, type, input[0], input[1], kBlockSize),
                            result.getElementType());
  }

  Value emitMatmul(Emitter &b, ValueRange lhs, ValueRange rhs, Value acc,
                   RankedTensorType result) const override {
    auto parts =
        llvm::map_to_vector(llvm::concat<Value>(lhs, rhs),
                            [&](Value part) { return addBatch(b, part); });
    Shape shape(getLogicalShape(parts[0].getType()));
    shape.back() = getLogicalShape(parts[2].getType())[1];
    Value product = tosa::MatmulTBlockScaledOp::create(
        b, RankedTensorType::get(shape, b.getF32Type()), parts[0], parts[1],
        parts[2], parts[3], kBlockSize);
    product = reshape(b, product, ShapeRef(shape).take_back(result.getRank()));
    if (acc)
      product = tosa::AddOp::create(b, product.getType(), product,
                                    castTosaElements(b, acc, b.getF32Type()));
    return castTosaElements(b, product, result.getElementType());
  }
};
} // namespace

std::unique_ptr<Exporter> mxq::createTosaExporter() {
  return std::make_unique<TosaExporter>();
}
