//===- Arithmetic.cpp - Arithmetic on codes that are held in bytes --------===//

#include "NarrowFloats.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mxq/Codegen/Common/Codec.h"
#include "mxq/Codegen/Common/Tensors.h"
#include "mxq/Import/Common/ImportUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mxq;
using Mode = llvm::RoundingMode;

/// Rounds f64 to the odd neighbor, so that a second rounding is still right.
static Expr roundToOdd(Expr value) {
  Expr nearest = value.convert(value.emitter().getF32Type());
  Expr back = nearest.convert(value.elementType());
  Expr isBeyond = select(value < 0, back<value, back> value);
  Expr towardZero = select(isBeyond, nearest.asI32() - 1, nearest.asI32());
  return select(back != value, towardZero | 1, towardZero).asF32();
}

static Mode toMode(std::optional<arith::RoundingMode> mode, Type to) {
  // In the order of `arith::RoundingMode`.
  constexpr Mode kModes[] = {Mode::NearestTiesToEven, Mode::TowardNegative,
                             Mode::TowardPositive, Mode::TowardZero,
                             Mode::NearestTiesToAway};
  if (mode)
    return kModes[static_cast<size_t>(*mode)];
  // As in upstream's expansion, on which front ends rely.
  return isa<Float8E8M0FNUType>(to) ? Mode::TowardZero
                                    : Mode::NearestTiesToEven;
}

/// Converts `value` from type `from` to type `to`. A narrow float is a byte.
static Expr convert(Expr value, Type from, Type to,
                    std::optional<arith::RoundingMode> mode = std::nullopt) {
  Emitter &b = value.emitter();
  if (from == to)
    return value;
  if (std::optional<Encoding> encoding = toEncoding(from))
    value = decode(*encoding, value.convert(b.getI32Type()) &
                                  ((1 << encoding->bits()) - 1));
  else if (from.isF64() && isNarrow(to))
    value = roundToOdd(value);
  else if (!from.isF64())
    value = widenFloat(value);
  if (std::optional<Encoding> encoding = toEncoding(to))
    return convertToCode(*encoding, value, toMode(mode, to))
        .convert(b.getI8Type());
  return value.elementType().isF32() ? narrowFloat(value, to)
                                     : value.convert(to);
}

namespace {
/// An op whose narrow floats have become bytes, and the types that they had.
struct NarrowOp {
  explicit NarrowOp(Operation *op)
      : op(op), from(llvm::map_range(op->getOperands(),
                                     [](Value operand) {
                                       return getElementTypeOrSelf(operand);
                                     })),
        to(op->getNumResults() ? getElementTypeOrSelf(op->getResult(0))
                               : Type()) {}

  Expr read(Emitter &b, unsigned operand, Type as) const {
    return convert(b(op->getOperand(operand)), from[operand], as);
  }

  /// The scale of an `arith.scaling_*` op.
  Expr readScale(Emitter &b, Type as) const {
    Type e8m0 = b.getType<Float8E8M0FNUType>();
    if (from[1] != e8m0)
      op->emitWarning() << op->getName() << " cuts its " << from[1]
                        << " scale to a power of two: arith.extf and "
                           "arith.mulf or arith.divf would keep it";
    return convert(read(b, 1, e8m0), e8m0, as);
  }

  /// A narrow result is exact in f32 before it is rounded.
  static Type widen(Type type) {
    return isNarrow(type) ? Float32Type::get(type.getContext()) : type;
  }

  /// Multiplies or divides as `type` would. LLVM would flush a bf16.
  Expr applyScale(Emitter &b, Type type, Expr (*combine)(Expr, Expr)) const {
    Type exact = type.isF64() ? type : b.getF32Type();
    Expr value = convert(read(b, 0, type), type, exact);
    return convert(
        combine(value, convert(readScale(b, widen(type)), widen(type), exact)),
        exact, type);
  }

  Expr emulate(Emitter &b) const {
    SmallVector<Value> operands;
    for (auto [index, type] : llvm::enumerate(from))
      operands.push_back(read(b, index, widen(type)));
    Operation *wide = b.clone(*op);
    wide->setOperands(operands);
    if (!to || !isNarrow(to))
      return to ? b(wide->getResult(0)) : Expr(0);
    auto vector = dyn_cast<VectorType>(wide->getResult(0).getType());
    wide->getResult(0).setType(vector ? vector.clone(widen(to)) : widen(to));
    return convert(b(wide->getResult(0)), widen(to), to);
  }

  Expr emitReplacement(Emitter &b) const {
    return llvm::TypeSwitch<Operation *, Expr>(op)
        .Case([&](arith::ExtFOp) { return read(b, 0, to); })
        .Case([&](arith::TruncFOp cast) {
          return convert(b(cast.getIn()), from[0], to, cast.getRoundingmode());
        })
        .Case([&](arith::ScalingExtFOp) {
          return applyScale(b, to, mxq::operator*);
        })
        .Case([&](arith::ScalingTruncFOp cast) {
          return convert(applyScale(b, from[0], mxq::operator/), from[0], to,
                         cast.getRoundingmode());
        })
        .Case([&](arith::BitcastOp cast) {
          return b(cast.getIn()).convert(getElementTypeOrSelf(cast.getType()));
        })
        .Case([&](UnpackCodesOp) { return emitUnpack(b); })
        .Case([&](PackCodesOp) { return emitPack(b); })
        .Default([&](Operation *) { return emulate(b); });
  }

  /// Fills the result, whose rows have `length` bytes.
  Expr fillRows(Emitter &b, Expr length,
                function_ref<Expr(ArrayRef<Expr>)> body) const {
    ShapeRef shape = getLogicalShape(op->getResult(0).getType());
    Exprs sizes =
        replaceLast(b.getSizes(op->getOperand(0)),
                    shape.back() == kDynamic ? length : b.index(shape.back()));
    return b(castToShape(
        b, generateTensor(b, createEmpty(b, sizes, b.getI8Type()), body),
        shape));
  }

  Expr emitUnpack(Emitter &b) const {
    Value bytes = op->getOperand(0);
    int bits = toEncoding(to)->bits();
    return bits == 8 ? b(bytes)
                     : fillRows(b, b.getSizes(bytes).back() * 8 / bits,
                                [&](ArrayRef<Expr> index) {
                                  return extractCode(b, bytes, {}, bits, index)
                                      .convert(b.getI8Type());
                                });
  }

  Expr emitPack(Emitter &b) const {
    Value codes = op->getOperand(0);
    int bits = toEncoding(from[0])->bits();
    return bits == 8
               ? b(codes)
               : fillRows(b, ceilDiv(b.getSizes(codes).back() * bits, 8),
                          [&](ArrayRef<Expr> byte) {
                            return packByte(b, byte.back(), bits, [&](Expr k) {
                              return extractOrZero(b, codes,
                                                   replaceLast(byte, k))
                                         .convert(b.getI32Type()) &
                                     ((1 << bits) - 1);
                            });
                          });
  }

  Operation *op;
  SmallVector<Type, 2> from;
  Type to;
};
} // namespace

/// Whether `op` only moves elements, and so works on bytes unchanged.
static bool movesElements(Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  return isa<arith::ConstantOp, arith::SelectOp, vector::BroadcastOp,
             vector::ExtractOp, vector::InsertOp, vector::FromElementsOp,
             vector::ShuffleOp, vector::LoadOp, vector::StoreOp,
             vector::TransferReadOp, vector::TransferWriteOp,
             vector::ShapeCastOp, vector::TransposeOp, vector::ToElementsOp,
             vector::ExtractStridedSliceOp, vector::InsertStridedSliceOp,
             vector::InterleaveOp, vector::DeinterleaveOp, vector::MaskedLoadOp,
             vector::MaskedStoreOp, vector::GatherOp, vector::ScatterOp>(op) ||
         llvm::is_contained({"bufferization", "cf", "func", "linalg", "memref",
                             "scf", "tensor", "ub"},
                            dialect);
}

static LogicalResult verifyConvertible(Operation *op) {
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    auto vector = dyn_cast<VectorType>(value.getType());
    Type element = getElementTypeOrSelf(value);
    if (isNarrow(element) && !toEncoding(element))
      return op->emitOpError("uses ")
             << element << ", which is not one of OCP's narrow floats";
    if (vector && vector.isScalable() && !movesElements(op))
      return op->emitOpError(
          "needs its narrow floats in vectors of a fixed size");
  }
  if (!movesElements(op) && !OpTrait::hasElementwiseMappableTraits(op) &&
      !isa<PackCodesOp, UnpackCodesOp, vector::PrintOp>(op))
    return op->emitOpError("is not supported on narrow floats");
  return success();
}

/// The codec takes vectors of rank 1.
static void flattenVectors(Operation *op) {
  auto needsFlattening = [](Value value) {
    auto type = dyn_cast<VectorType>(value.getType());
    return type && type.getRank() != 1 && !type.isScalable();
  };
  auto flatten = [](Value value) {
    auto type = cast<VectorType>(value.getType());
    return VectorType::get(type.getNumElements(), type.getElementType());
  };
  ImplicitLocOpBuilder b(op->getLoc(), op);
  for (OpOperand &operand : op->getOpOperands())
    if (needsFlattening(operand.get()))
      operand.set(vector::ShapeCastOp::create(b, flatten(operand.get()),
                                              operand.get()));
  b.setInsertionPointAfter(op);
  for (Value result :
       llvm::make_filter_range(op->getResults(), needsFlattening)) {
    auto restored = vector::ShapeCastOp::create(b, result.getType(), result);
    result.replaceAllUsesExcept(restored, restored);
    result.setType(flatten(result));
  }
}

static void replaceTypes(ModuleOp module) {
  Type byte = IntegerType::get(module.getContext(), 8);
  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](FloatType type) { return toEncoding(type) ? byte : type; });
  using Replaced = std::optional<std::pair<Attribute, WalkResult>>;
  replacer.addReplacement([&](TypedAttr attr) -> Replaced {
    Attribute result = attr;
    if (isNarrow(attr.getType()))
      result = llvm::TypeSwitch<Attribute, Attribute>(attr)
                   .Case([&](FloatAttr code) {
                     return IntegerAttr::get(
                         byte, code.getValue().bitcastToAPInt().zext(8));
                   })
                   .Case([&](DenseElementsAttr codes) {
                     return DenseElementsAttr::getFromRawBuffer(
                         codes.getType().clone(byte), codes.getRawData());
                   })
                   .Case([&](DenseResourceElementsAttr codes) {
                     return DenseResourceElementsAttr::get(
                         codes.getType().clone(byte), codes.getRawHandle());
                   })
                   .Default(result);
    return {{result, WalkResult::skip()}};
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

LogicalResult mxq::convertToBytes(ModuleOp module) {
  // The body of a named op follows from its types.
  module.walk([](linalg::LinalgOp op) {
    IRRewriter rewriter(op);
    if (usesNarrowFloats(op) &&
        !isa<linalg::TransposeOp, linalg::ReduceOp, linalg::MapOp>(*op))
      (void)linalg::generalizeNamedOp(rewriter, op);
  });
  SmallVector<NarrowOp> narrowOps;
  WalkResult walk = module.walk([&](Operation *op) {
    if (llvm::none_of(op->getOperandTypes(), isNarrow) &&
        llvm::none_of(op->getResultTypes(), isNarrow))
      return WalkResult::advance();
    if (!movesElements(op)) {
      flattenVectors(op);
      narrowOps.emplace_back(op);
    }
    return WalkResult(verifyConvertible(op));
  });
  if (walk.wasInterrupted())
    return failure();

  replaceTypes(module);
  // Producers come first, so that no builder folds through an invalid op.
  for (const NarrowOp &narrowOp : narrowOps) {
    Emitter b(narrowOp.op);
    Expr result = narrowOp.emitReplacement(b);
    if (narrowOp.to)
      narrowOp.op->getResult(0).replaceAllUsesWith(result);
    narrowOp.op->erase();
  }
  return success();
}
