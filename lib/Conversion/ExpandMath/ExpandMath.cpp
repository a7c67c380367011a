//===- ExpandMath.cpp - Accurate math on every target ---------------------===//

#include "Functions.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mxq/Codegen/Common/Codec.h"
#include "mxq/Codegen/GPU/Kernels.h"
#include "mxq/Conversion/Passes.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

namespace mxq {
#define GEN_PASS_DEF_EXPANDMATHPASS
#include "mxq/Conversion/Passes.h.inc"
} // namespace mxq

using namespace mlir;
using namespace mxq;
namespace fn = mxq::elementary;
using Operands = ArrayRef<Expr>;

/// From or to any of f64, f32, bf16 and f16, rounding to nearest.
static Expr convertFloat(Expr value, Type element) {
  if (value.elementType() == element)
    return value;
  if (value.elementType().isF64())
    return value.convert(element);
  Expr widened = widenFloat(value);
  return element.isF64() ? widened.convert(element)
                         : narrowFloat(widened, element);
}

//===----------------------------------------------------------------------===//
// Transcendental functions
//===----------------------------------------------------------------------===//

using Function = Exprs (*)(Operands);

template <Expr (*Unary)(Expr)>
static Exprs applyUnary(Operands x) {
  return {Unary(x[0])};
}

template <Expr (*Binary)(Expr, Expr)>
static Exprs applyBinary(Operands x) {
  return {Binary(x[0], x[1])};
}

static Function findF32Function(Operation *op) {
  return llvm::StringSwitch<Function>(op->getName().stripDialect())
      .Case("erf", applyUnary<fn::erfF32>)
      .Case("exp", applyUnary<fn::expF32>)
      .Case("tanh", applyUnary<fn::tanhF32>)
      .Default(nullptr);
}

static Function findF64Function(Operation *op) {
  using namespace std::numbers;
  return llvm::StringSwitch<Function>(op->getName().stripDialect())
      .Case("acos", applyUnary<fn::acos>)
      .Case("acosh", applyUnary<fn::acosh>)
      .Case("asin", applyUnary<fn::asin>)
      .Case("asinh", applyUnary<fn::asinh>)
      .Case("atan",
            [](Operands x) {
              return Exprs{
                  fn::atan2(x[0], Expr(1).as(x[0].emitter(), x[0].type()))};
            })
      .Case("atan2", applyBinary<fn::atan2>)
      .Case("atanh", applyUnary<fn::atanh>)
      .Case("cbrt", applyUnary<fn::cbrt>)
      .Case("cos", [](Operands x) { return Exprs{fn::sincos(x[0]).second}; })
      .Case("cosh", applyUnary<fn::cosh>)
      .Case("erfc", applyUnary<fn::erfc>)
      .Case("exp2", [](Operands x) { return Exprs{fn::exp(x[0] * ln2)}; })
      .Case("expm1", applyUnary<fn::expm1>)
      .Case("log", applyUnary<fn::log>)
      .Case("log10", [](Operands x) { return Exprs{fn::log(x[0]) * log10e}; })
      .Case("log1p", applyUnary<fn::log1p>)
      .Case("log2", [](Operands x) { return Exprs{fn::log(x[0]) * log2e}; })
      .Case("powf", applyBinary<fn::pow>)
      .Case("remf", applyBinary<fn::fmod>)
      .Case("sin", [](Operands x) { return Exprs{fn::sincos(x[0]).first}; })
      .Case("sincos",
            [](Operands x) {
              auto [sine, cosine] = fn::sincos(x[0]);
              return Exprs{sine, cosine};
            })
      .Case("sinh", applyUnary<fn::sinh>)
      .Case("tan",
            [](Operands x) {
              auto [sine, cosine] = fn::sincos(x[0]);
              return Exprs{sine / cosine};
            })
      .Default(nullptr);
}

//===----------------------------------------------------------------------===//
// Other ops
//===----------------------------------------------------------------------===//

/// Repeated multiplication would add an error for each factor.
static Expr expandFloatPower(Expr base, Expr exponent) {
  Emitter &b = base.emitter();
  Expr x = convertFloat(base, b.getF64Type());
  Expr y = exponent.convertSigned(b.getF64Type());
  Expr magnitude = base.elementType().isF64()
                       ? b.emit<math::PowFOp>(fn::abs(x), y)
                       : fn::pow(fn::abs(x), y);
  // The parity comes from the integer, which f64 may have rounded.
  return select(fn::hasSignBit(x) & ((exponent & 1) != 0),
                b.emit<arith::NegFOp>(magnitude), magnitude);
}

static Expr expandIntegerPower(Expr base, Expr exponent) {
  enum { kResult, kSquare, kBits };
  Emitter &b = base.emitter();
  Expr power = b.whileLoop(
      {Expr(1).as(b, base.type()), base, exponent},
      [](const Exprs &state) { return reduceOr(state[kBits] != 0); },
      [](const Exprs &state) {
        return Exprs{select((state[kBits] & 1) != 0,
                            state[kResult] * state[kSquare], state[kResult]),
                     state[kSquare] * state[kSquare], state[kBits] >> 1};
      })[kResult];
  return select((exponent >= 0) | (base == 1) | (base == -1), power, 0);
}

/// Moves the nearest value one step, if `mode` picks its neighbor.
static Expr expandRounding(Expr x, Type element, arith::RoundingMode mode) {
  using Mode = arith::RoundingMode;
  Expr nearest = convertFloat(x, element);
  Expr bits = nearest.bitcast(
      x.emitter().getIntegerType(element.getIntOrFloatBitWidth()));
  auto getExcess = [&](Expr code) {
    return fn::abs(convertFloat(code.bitcast(element), x.elementType())) -
           fn::abs(x);
  };
  Expr excess = getExcess(bits);
  Expr towardZero = select(excess > 0, bits - 1, bits);
  Expr awayFromZero = select(excess < 0, bits + 1, bits);
  if (mode == Mode::toward_zero)
    bits = towardZero;
  else if (mode == Mode::to_nearest_away)
    bits = select(getExcess(awayFromZero) + excess == 0, awayFromZero, bits);
  else if (mode != Mode::to_nearest_even)
    bits = select(fn::hasSignBit(x) == (mode == Mode::downward), awayFromZero,
                  towardZero);
  return bits.bitcast(element);
}

/// The op itself, on f32 in place of a type that back ends barely support.
static Expr applyInF32(Operation *op, Operands operands) {
  Emitter &b = operands.front().emitter();
  auto widened = llvm::map_to_vector(
      operands, [](Expr operand) -> Value { return widenFloat(operand); });
  return b(b.create(b.getLoc(), op->getName().getIdentifier(), widened,
                    widened.front().getType())
               ->getResult(0));
}

/// Floats in the results may be wider than those of `op`.
static Exprs expandMathOp(Operation *op, Operands x) {
  Emitter &b = x.front().emitter();
  Type element = x.front().elementType();
  auto applyIn = [&](Type type, Function function) {
    return function(llvm::map_to_vector<2>(
        x, [&](Expr operand) { return convertFloat(operand, type); }));
  };
  if (element.isF64() && isa<math::SincosOp>(op))
    return {b.emit<math::SinOp>(x[0]), b.emit<math::CosOp>(x[0])};
  if (Function function = findF32Function(op))
    return applyIn(b.getF32Type(), function);
  if (Function function = findF64Function(op))
    return applyIn(b.getF64Type(), function);

  auto getMagnitude = [&] { return fn::abs(x[0]); };
  return {
      llvm::TypeSwitch<Operation *, Expr>(op)
          .Case([&](math::IsNaNOp) { return x[0] != x[0]; })
          .Case([&](math::IsInfOp) { return getMagnitude() == INFINITY; })
          .Case([&](math::IsFiniteOp) { return getMagnitude() < INFINITY; })
          .Case([&](math::IsNormalOp) {
            int minExponent = APFloat::semanticsMinExponent(
                cast<FloatType>(element).getFloatSemantics());
            return (getMagnitude() >= std::ldexp(1, minExponent)) &
                   (getMagnitude() < INFINITY);
          })
          .Case([&](math::ClampFOp) {
            return b.emit<arith::MaximumFOp>(
                b.emit<arith::MinimumFOp>(x[0], x[2]), x[1]);
          })
          .Case([&](math::FPowIOp) { return expandFloatPower(x[0], x[1]); })
          .Case([&](math::IPowIOp) { return expandIntegerPower(x[0], x[1]); })
          .Case([&](arith::TruncFOp cast) {
            return expandRounding(x[0], getElementTypeOrSelf(cast.getType()),
                                  *cast.getRoundingmode());
          })
          .Default([&](Operation *) { return applyInF32(op, x); })};
}

//===----------------------------------------------------------------------===//
// The pass
//===----------------------------------------------------------------------===//

static bool isOnDevice(Operation *op) {
  return op->getParentOfType<ModuleOp>().getName() ==
         mxq::gpugen::kDeviceModuleSymbol;
}

static bool isTranscendental(Operation *op) {
  return findF32Function(op) || findF64Function(op);
}

static bool shouldExpand(Operation *op) {
  Type element = getElementTypeOrSelf(op->getOperand(0));
  if (isa<math::IPowIOp>(op))
    return true;
  if (!isComputeFloat(element) && !element.isF64())
    return false;
  if (isa<math::IsNaNOp, math::IsInfOp, math::IsFiniteOp, math::IsNormalOp,
          math::ClampFOp, math::FPowIOp, math::SincosOp, arith::TruncFOp>(op))
    return true;
  return isTranscendental(op) ? !element.isF64()
                              : element.getIntOrFloatBitWidth() == 16;
}

/// `Expr` takes no vector of a rank other than 1.
static SmallVector<Value> expandRows(Emitter &b, Operation *op,
                                     ValueRange operands) {
  auto vector = dyn_cast<VectorType>(operands.front().getType());
  SmallVector<Value> results;
  if (!vector || vector.getRank() == 1) {
    for (auto [result, type] : llvm::zip_equal(
             expandMathOp(op, b.wrap(operands)), op->getResultTypes()))
      results.push_back(result.isFloat()
                            ? convertFloat(result, getElementTypeOrSelf(type))
                            : result);
    return results;
  }
  for (Type type : op->getResultTypes())
    results.push_back(Expr(0).as(b, vector.clone(getElementTypeOrSelf(type))));
  for (int64_t row : llvm::seq(vector.getRank() ? vector.getDimSize(0) : 1)) {
    SmallVector<int64_t, 1> rowIndex(vector.getRank() > 0, row);
    auto rows = llvm::map_to_vector(operands, [&](Value operand) -> Value {
      return vector::ExtractOp::create(b, operand, rowIndex);
    });
    for (auto [result, value] :
         llvm::zip_equal(results, expandRows(b, op, rows)))
      result = vector::InsertOp::create(b, value, result, rowIndex);
  }
  return results;
}

static bool isMath(Operation *op) {
  if (auto cast = dyn_cast<arith::TruncFOp>(op))
    return cast.getRoundingmode().has_value();
  // The C library's `fmod` is exact, and a GPU's `frem` is not.
  return isa<arith::RemFOp>(op)
             ? isOnDevice(op)
             : isa_and_present<math::MathDialect>(op->getDialect());
}

namespace {
struct ExpandMathPass : mxq::impl::ExpandMathPassBase<ExpandMathPass> {
  void runOnOperation() override {
    SmallVector<Operation *> libraryCalls;
    WalkResult walk = getOperation().walk([&](Operation *op) -> WalkResult {
      if (!isMath(op) ||
          llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>))
        return success();
      if (getElementTypeOrSelf(op->getOperand(0)).isF64() && isOnDevice(op) &&
          (isTranscendental(op) || isa<math::FPowIOp>(op)))
        return op->emitOpError(
            "takes f64, for which a GPU has no math library");
      if (shouldExpand(op)) {
        Emitter b(op);
        op->replaceAllUsesWith(expandRows(b, op, op->getOperands()));
        op->erase();
      } else if (isa<math::ExpM1Op, math::Log1pOp>(op)) {
        // The conversion to LLVM would compute exp(x) - 1 and log(1 + x).
        libraryCalls.push_back(op);
      }
      return success();
    });
    if (walk.wasInterrupted())
      return signalPassFailure();
    if (libraryCalls.empty())
      return;
    RewritePatternSet patterns(&getContext());
    populateMathToLibmConversionPatterns(patterns);
    (void)applyOpPatternsGreedily(
        libraryCalls, std::move(patterns),
        GreedyRewriteConfig().setStrictness(
            GreedyRewriteStrictness::ExistingAndNewOps));
  }
};
} // namespace
