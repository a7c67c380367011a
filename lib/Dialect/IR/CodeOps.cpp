//===- CodeOps.cpp - Narrow floats, and the ops that pack them ------------===//

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"
#include "mxq/Dialect/IR/MxqOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mxq;

bool mxq::isNarrow(Type type) {
  auto element = dyn_cast<FloatType>(getElementTypeOrSelf(type));
  return element && element.getWidth() < 16;
}

static std::array<std::pair<FloatType, Encoding>, 6>
listNarrowTypes(MLIRContext *context) {
  using Kind = Encoding::Kind;
  return {{{Float4E2M1FNType::get(context), {Kind::Float, 2, 1}},
           {Float6E2M3FNType::get(context), {Kind::Float, 2, 3}},
           {Float6E3M2FNType::get(context), {Kind::Float, 3, 2}},
           {Float8E4M3FNType::get(context), {Kind::Float, 4, 3}},
           {Float8E5M2Type::get(context), {Kind::Float, 5, 2}},
           {Float8E8M0FNUType::get(context), {Kind::PowerOfTwo, 8, 0}}}};
}

std::optional<Encoding> mxq::toEncoding(Type element) {
  for (auto [type, encoding] : listNarrowTypes(element.getContext()))
    if (type == element)
      return encoding;
  return std::nullopt;
}

FloatType mxq::toNarrowType(MLIRContext *context, Encoding encoding) {
  for (auto [type, candidate] : listNarrowTypes(context))
    if (candidate == encoding)
      return type;
  return {};
}

RankedTensorType mxq::getPackedType(Type narrow) {
  auto type = cast<RankedTensorType>(narrow);
  Shape shape(type.getShape());
  if (shape.back() != kDynamic)
    shape.back() =
        llvm::divideCeilSigned(shape.back() * type.getElementTypeBitWidth(), 8);
  return RankedTensorType::get(shape, IntegerType::get(type.getContext(), 8));
}

static LogicalResult verifyPacking(Operation *op, RankedTensorType narrow,
                                   Type bytes) {
  if (narrow.getRank() == 0)
    return op->emitOpError("needs rank 1 or more");
  if (bytes != getPackedType(narrow))
    return op->emitOpError("the bytes must have type ")
           << getPackedType(narrow) << ", got " << bytes;
  return success();
}

LogicalResult PackCodesOp::verify() {
  return verifyPacking(*this, getInput().getType(), getType());
}

LogicalResult UnpackCodesOp::verify() {
  return verifyPacking(*this, getType(), getInput().getType());
}

namespace {
/// Packs the source of a view, and takes the same view of its bytes. Each
/// overload gives null where a byte would straddle two rows.
struct ViewOfBytes {
  Value operator()(UnpackCodesOp view) const { return view.getInput(); }

  Value operator()(tensor::CastOp view) const {
    if (!isa<RankedTensorType>(view.getSource().getType()))
      return {};
    return tensor::CastOp::create(b, op.getLoc(), op.getType(),
                                  pack(view.getSource()));
  }

  Value operator()(tensor::CollapseShapeOp view) const {
    SmallVector<ReassociationIndices> groups = view.getReassociationIndices();
    if (groups.back().size() > 1 &&
        !toBytes(view.getSrcType().getShape().back()))
      return {};
    return tensor::CollapseShapeOp::create(b, op.getLoc(), op.getType(),
                                           pack(view.getSrc()), groups);
  }

  Value operator()(tensor::ExpandShapeOp view) const {
    SmallVector<ReassociationIndices> groups = view.getReassociationIndices();
    SmallVector<OpFoldResult> sizes = view.getMixedOutputShape();
    std::optional<int64_t> row =
        toBytes(view.getResultType().getShape().back());
    if (groups.empty() || (!row && groups.back().size() > 1))
      return {};
    Value bytes = pack(view.getSrc());
    sizes.back() =
        row ? b.getIndexAttr(*row) : getLogicalSizes(b, bytes).back();
    return tensor::ExpandShapeOp::create(b, op.getLoc(), op.getType(), bytes,
                                         groups, sizes);
  }

  Value operator()(tensor::ExtractSliceOp view) const {
    std::optional<int64_t> offset = toBytes(view.getStaticOffsets().back());
    std::optional<int64_t> size = toBytes(view.getStaticSizes().back());
    if (!offset || !size || view.getStaticSizes().back() == 1 ||
        view.getStaticStrides().back() != 1)
      return {};
    SmallVector<OpFoldResult> offsets = view.getMixedOffsets();
    SmallVector<OpFoldResult> sizes = view.getMixedSizes();
    offsets.back() = b.getIndexAttr(*offset);
    sizes.back() = b.getIndexAttr(*size);
    return tensor::ExtractSliceOp::create(b, op.getLoc(), op.getType(),
                                          pack(view.getSource()), offsets,
                                          sizes, view.getMixedStrides());
  }

  std::optional<int64_t> toBytes(int64_t codes) const {
    int64_t bits = op.getInput().getType().getElementTypeBitWidth();
    if (codes == kDynamic || codes * bits % 8 != 0)
      return std::nullopt;
    return codes * bits / 8;
  }

  Value pack(Value codes) const {
    return PackCodesOp::create(b, op.getLoc(), getPackedType(codes.getType()),
                               codes);
  }

  OpBuilder &b;
  mutable PackCodesOp op;
};
} // namespace

LogicalResult PackCodesOp::canonicalize(PackCodesOp op,
                                        PatternRewriter &rewriter) {
  Operation *view = op.getInput().getDefiningOp();
  Value bytes =
      !view ? Value()
            : llvm::TypeSwitch<Operation *, Value>(view)
                  .Case<UnpackCodesOp, tensor::CastOp, tensor::CollapseShapeOp,
                        tensor::ExpandShapeOp, tensor::ExtractSliceOp>(
                      ViewOfBytes{rewriter, op})
                  .Default(Value());
  if (!bytes)
    return rewriter.notifyMatchFailure(op, "not a view of whole bytes");
  rewriter.replaceOp(op, bytes);
  return success();
}
