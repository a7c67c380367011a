//===- Linalg.cpp - Exports to linalg on narrow floats --------------------===//

#include "Exporter.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mxq/Codegen/Common/Tensors.h"
#include "mxq/Support/Error.h"

using namespace mlir;
using namespace mxq;
using llvm::Error;
using Index = ArrayRef<Expr>;

static SmallVector<ReassociationIndices>
getLastPairReassociation(int64_t rank) {
  SmallVector<ReassociationIndices> groups;
  for (int64_t dim = 0; dim < rank; ++dim)
    groups.push_back({dim});
  groups.back().push_back(rank);
  return groups;
}

static Value splitBlocks(Emitter &b, Value floats, int64_t blockSize) {
  auto type = cast<RankedTensorType>(floats.getType());
  Shape shape(type.getShape());
  b.check(b.getSizes(floats).back() % blockSize == 0,
          "the last dimension must be whole blocks");
  if (shape.back() != kDynamic)
    shape.back() /= blockSize;
  shape.push_back(blockSize);
  return tensor::ExpandShapeOp::create(
      b, type.clone(shape), floats, getLastPairReassociation(type.getRank()));
}

/// An element in f32, from those of its value's parts.
static Expr decodeElement(Emitter &b, Index parts) {
  Type f32 = b.getF32Type();
  if (parts.size() == 1)
    return parts[0].convert(f32);
  if (isa<Float8E8M0FNUType>(parts[1].type()) && parts[0].isFloat())
    return b(arith::ScalingExtFOp::create(b, f32, parts[0], parts[1], nullptr));
  Expr scale = parts[1].convert(f32);
  return parts[0].convertSigned(f32) *
         (parts.size() > 2 ? scale * parts[2] : scale);
}

/// `elements` is the map of the first part.
static SmallVector<AffineMap> getPartMaps(ValueRange parts,
                                          AffineMap elements) {
  return llvm::map_to_vector(parts, [&](Value part) {
    return elements.getSliceMap(0, getRank(part));
  });
}

static Value convertElements(Emitter &b, Value tensor, Type element) {
  if (getElementTypeOrSelf(tensor) == element)
    return tensor;
  return createGeneric(
      b, tensor, b.getMultiDimIdentityMap(getRank(tensor)),
      createEmpty(b, b.getSizes(tensor), element), 0,
      [&](Index, const Exprs &in) { return in[0].convert(element); });
}

namespace {
class LinalgExporter final : public Exporter {
  bool splitsBlocks() const override { return true; }

  Error verify(const Format &format) const override {
    if (format.element.is(Encoding::Kind::Integer) &&
        format.element.unit() != 1)
      return makeError("no builtin type is {0}", format.element.str());
    return Error::success();
  }

  Error verify(Operation *op) const override {
    auto quantize = dyn_cast<QuantizeOp>(op);
    if (quantize &&
        (quantize.getRuleOrDefault() != Rule::Floor ||
         !quantize.getType().getFormat().element.is(Encoding::Kind::Float)))
      return makeError(
          "the only rule is 'floor', for elements that are floats");
    auto matmul = dyn_cast<ScaledMatmulOp>(op);
    if (!matmul)
      return Error::success();
    auto lhs = dyn_cast<ScaledTensorType>(matmul.getLhs().getType());
    auto rhs = dyn_cast<ScaledTensorType>(matmul.getRhs().getType());
    if (lhs && rhs && lhs.getFormat().blockSize != rhs.getFormat().blockSize)
      return makeError("lhs and rhs must have the same block size");
    return Error::success();
  }

  SmallVector<Value> emitQuantize(Emitter &b, const Format &format, Value input,
                                  TypeRange results) const override {
    Type f32 = b.getF32Type();
    Type element = getElementTypeOrSelf(results[0]);
    Type scale = getElementTypeOrSelf(results[1]);
    Value blocks = splitBlocks(b, input, format.blockSize);
    Exprs sizes = b.getSizes(blocks);
    Index counts = Index(sizes).drop_back();
    AffineMap identity = b.getMultiDimIdentityMap(sizes.size());
    Value amax = createGeneric(
        b, blocks, identity, fillWithZeros(b, createEmpty(b, counts, f32)), 1,
        [&](Index, const Exprs &in) {
          return b.emit<arith::MaximumFOp>(
              b.emit<math::AbsFOp>(in[0].convert(f32)), in[1]);
        });
    Value scales = createGeneric(
        b, amax, b.getMultiDimIdentityMap(counts.size()),
        createEmpty(b, counts, scale), 0, [&](Index, const Exprs &in) {
          return (in[0] * std::ldexp(1.0, -format.element.maxExponent()))
              .convert(scale);
        });
    SmallVector<Value> inputs = {blocks, scales};
    Value codes = createGeneric(
        b, inputs, getPartMaps(inputs, identity),
        createEmpty(b, sizes, element), 0, [&](Index, const Exprs &in) {
          Expr value = in[0].convert(f32);
          if (format.element.bits() < 8)
            return b(arith::ScalingTruncFOp::create(b, element, value, in[1],
                                                    nullptr, nullptr));
          // These would overflow, and not saturate.
          Expr maxValue = b.f32(format.element.getMaxValue());
          Expr minValue = b.f32(-format.element.getMaxValue());
          return b
              .emit<arith::MaximumFOp>(
                  b.emit<arith::MinimumFOp>(value / in[1].convert(f32),
                                            maxValue),
                  minValue)
              .convert(element);
        });
    return {codes, scales};
  }

  Value emitDequantize(Emitter &b, ValueRange input,
                       RankedTensorType result) const override {
    Type element = result.getElementType();
    Value blocks = createGeneric(
        b, input,
        getPartMaps(input, b.getMultiDimIdentityMap(getRank(input[0]))),
        createEmpty(b, b.getSizes(input[0]), element), 0,
        [&](Index, const Exprs &in) {
          return decodeElement(b, Index(in).drop_back()).convert(element);
        });
    return tensor::CollapseShapeOp::create(
        b, blocks, getLastPairReassociation(result.getRank()));
  }

  Value emitMatmul(Emitter &b, ValueRange lhs, ValueRange rhs, Value acc,
                   RankedTensorType result) const override {
    SmallVector<Value> operands[] = {lhs, rhs};
    ValueRange blocked = lhs.size() > 1 ? lhs : rhs;
    int64_t reductionCount = blocked.size() > 1 ? 2 : 1;
    for (SmallVector<Value> &operand : operands)
      if (operand.size() == 1 && reductionCount == 2)
        operand[0] = splitBlocks(b, operand[0],
                                 getLogicalShape(blocked[0].getType()).back());

    // The loops are the result's dimensions, then the blocks and their
    // elements.
    int64_t n = result.getRank() - 1;
    AffineMap loops = b.getMultiDimIdentityMap(n + 1 + reductionCount);
    AffineMap maps[] = {loops.dropResult(n),
                        getRank(operands[1][0]) == 1 + reductionCount
                            ? loops.getSliceMap(n, 1 + reductionCount)
                            : loops.dropResult(n - 1)};
    // Hosts expect both operands' elements, and then their scales.
    SmallVector<Value> inputs;
    SmallVector<AffineMap> inputMaps;
    SmallVector<size_t> inputIndices[2];
    for (size_t part = 0; part < 3; ++part)
      for (auto [operand, map, indices] :
           llvm::zip_equal(operands, maps, inputIndices))
        if (part < operand.size()) {
          indices.push_back(inputs.size());
          inputs.push_back(operand[part]);
          inputMaps.push_back(getPartMaps(operand, map)[part]);
        }

    Exprs sizes(Index(b.getSizes(operands[0][0])).take_front(n));
    sizes.push_back(
        Index(b.getSizes(operands[1][0])).drop_back(reductionCount).back());
    Value init = acc ? convertElements(b, acc, b.getF32Type())
                     : fillWithZeros(b, createEmpty(b, sizes, b.getF32Type()));
    Value product = createGeneric(
        b, inputs, inputMaps, init, reductionCount,
        [&](Index, const Exprs &in) {
          auto read = [&](int operand) {
            return decodeElement(
                b, llvm::map_to_vector(inputIndices[operand],
                                       [&](size_t i) { return in[i]; }));
          };
          Expr lhsElement = read(0);
          return in.back() + lhsElement * read(1);
        });
    return convertElements(b, product, result.getElementType());
  }
};
} // namespace

std::unique_ptr<Exporter> mxq::createLinalgExporter() {
  return std::make_unique<LinalgExporter>();
}
