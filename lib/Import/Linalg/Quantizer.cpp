//===- Quantizer.cpp - Imports OCP's quantizer ----------------------------===//

#include "Elementwise.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mxq/Codegen/Common/Tensors.h"
#include "mxq/Import/Common/ImportUtils.h"
#include "mxq/Import/Linalg/Importers.h"
#include "mxq/Support/Error.h"

using namespace mlir;
using namespace mxq;
using namespace mxq::importer;
using llvm::Error;
using llvm::Expected;

static std::optional<double> getConstant(Value value) {
  APFloat constant(0.0);
  if (!matchPattern(value, m_ConstantFloat(&constant)))
    return std::nullopt;
  return constant.convertToDouble();
}

template <typename Op>
static bool roundsByDefault(Op op) {
  return op.getRoundingmode().value_or(arith::RoundingMode::to_nearest_even) ==
         arith::RoundingMode::to_nearest_even;
}

namespace {
/// Matches `q = x / s`, where `s` is `max |x| * 2^-F` truncated to a power of
/// two.
class QuantizerMatcher {
public:
  QuantizerMatcher(linalg::LinalgOp op, Encoding element)
      : tracer(op, /*mayFuse=*/false), element(element) {}

  Error match(const Scalar &code) {
    bool isClamped = false;
    if (auto scaling = code.getDefiningBodyOp<arith::ScalingTruncFOp>()) {
      if (Error error = matchQuotient(code.withValue(scaling.getIn()),
                                      code.withValue(scaling.getScale())))
        return error;
    } else {
      Scalar quotient =
          code.withValue(code.value.getDefiningOp()->getOperand(0));
      isClamped = skipClamp(quotient);
      auto divide = quotient.getDefiningBodyOp<arith::DivFOp>();
      if (!divide)
        return makeError("it does not divide by a scale");
      if (Error error = matchQuotient(code.withValue(divide.getLhs()),
                                      code.withValue(divide.getRhs())))
        return error;
    }
    if (element.bits() == 8 && !isClamped)
      return makeError("its conversion overflows where mxq's saturates");
    return Error::success();
  }

  Tracer tracer;
  Access input;
  Access scales;

private:
  /// Skips the ops that preserve the value. `last` gets the last tensor read.
  Scalar skipIdentityOps(Scalar scalar, Access *last = nullptr) {
    if (auto widen = scalar.getDefiningBodyOp<arith::ExtFOp>())
      return skipIdentityOps(scalar.withValue(widen.getIn()), last);
    std::optional<Access> access = expectedToOptional(tracer.read(scalar));
    std::optional<Scalar> inner =
        access ? tracer.traceProducer(*access) : std::nullopt;
    if (!inner)
      return scalar;
    if (last)
      *last = *access;
    return skipIdentityOps(*inner, last);
  }

  template <typename Op>
  bool skipBound(Scalar &scalar, double bound) {
    Op op = scalar.getDefiningBodyOp<Op>();
    if (!op || (getConstant(op.getLhs()) != bound &&
                getConstant(op.getRhs()) != bound))
      return false;
    scalar =
        scalar.withValue(getConstant(op.getRhs()) ? op.getLhs() : op.getRhs());
    return true;
  }

  bool skipClamp(Scalar &scalar) {
    double maxValue = element.getMaxValue();
    if (auto clamp = scalar.getDefiningBodyOp<math::ClampFOp>();
        clamp && getConstant(clamp.getMin()) == -maxValue &&
        getConstant(clamp.getMax()) == maxValue) {
      scalar = scalar.withValue(clamp.getValue());
      return true;
    }
    bool hasUpperBound = skipBound<arith::MinimumFOp>(scalar, maxValue);
    return skipBound<arith::MaximumFOp>(scalar, -maxValue) &&
           (hasUpperBound || skipBound<arith::MinimumFOp>(scalar, maxValue));
  }

  Expected<Access> readFloats(const Scalar &scalar) {
    if (!scalar.value.getType().isF32() && !scalar.value.getType().isBF16())
      return makeError("it computes in {0}", scalar.value.getType());
    auto widen = scalar.getDefiningBodyOp<arith::ExtFOp>();
    Expected<Access> access =
        tracer.read(widen ? scalar.withValue(widen.getIn()) : scalar);
    if (access && (isNarrow(access->element) || access->index.empty()))
      return makeError("its input is not a tensor of f32, bf16 or f16");
    return access;
  }

  Error matchQuotient(const Scalar &dividend, const Scalar &divisor) {
    if (Error error = readFloats(dividend).moveInto(input))
      return error;
    Scalar scale = skipIdentityOps(divisor, &scales);
    auto truncation = scale.getDefiningBodyOp<arith::TruncFOp>();
    if (!truncation || !isa<Float8E8M0FNUType>(truncation.getType()) ||
        !scales.tensor || scales.element != truncation.getType())
      return makeError(
          "its scales are not E8M0 that it computes from its input");
    if (!llvm::is_contained(
            {arith::RoundingMode::toward_zero, arith::RoundingMode::downward},
            truncation.getRoundingmode().value_or(
                arith::RoundingMode::toward_zero)))
      return makeError("it does not round its scales down");
    if (!hasAllLoops(tracer.nest, input))
      return makeError("it repeats its input");

    Scalar ideal = skipIdentityOps(scale.withValue(truncation.getIn()));
    double power = std::ldexp(1.0, element.maxExponent());
    auto divide = ideal.getDefiningBodyOp<arith::DivFOp>();
    if (divide && getConstant(divide.getRhs()) == power)
      ideal = ideal.withValue(divide.getLhs());
    else if (!skipBound<arith::MulFOp>(ideal, 1 / power))
      return makeError("its scale is not amax / {0}",
                       static_cast<int64_t>(power));
    if (ideal.value.getType().isF16())
      return makeError("it computes in f16");
    return matchAmax(skipIdentityOps(ideal));
  }

  Error matchAmax(const Scalar &amax) {
    LoopNest &nest = tracer.nest;
    std::optional<Access> access = expectedToOptional(tracer.read(amax));
    std::optional<Scalar> bodyOp =
        access ? tracer.traceProducer(*access,
                                      Blocking(nest, input, scales).within)
               : std::nullopt;
    auto maximum =
        bodyOp ? bodyOp->getDefiningBodyOp<arith::MaximumFOp>() : nullptr;
    if (!maximum)
      return makeError(
          "its scale is not from an arith.maximumf over each block");
    auto reduce = cast<linalg::LinalgOp>(bodyOp->op);
    Value running = reduce.getRegionOutputArgs().front();
    auto fill = reduce.getDpsInits().front().getDefiningOp<linalg::FillOp>();
    std::optional<double> start =
        getConstant(fill ? fill.value() : reduce.getDpsInits().front());
    if (reduce.getNumDpsInits() != 1 ||
        !llvm::is_contained(maximum->getOperands(), running) || !start ||
        !(*start <= 0))
      return makeError("its maximum does not start from zero");

    Scalar magnitude = skipIdentityOps(bodyOp->withValue(
        maximum.getLhs() == running ? maximum.getRhs() : maximum.getLhs()));
    auto absolute = magnitude.getDefiningBodyOp<math::AbsFOp>();
    std::optional<Access> other =
        absolute ? expectedToOptional(
                       readFloats(magnitude.withValue(absolute.getOperand())))
                 : std::nullopt;
    if (!other || other->tensor != input.tensor ||
        nest.flatten(other->index) != nest.flatten(input.index))
      return makeError(
          "its maximum is not of the magnitudes in the same block");
    return Error::success();
  }

  Encoding element;
};
} // namespace

Error importer::importQuantizer(linalg::LinalgOp op) {
  if (!isElementwise(op))
    return Error::success();
  Value code = getYielded(op);
  std::optional<Encoding> element = toEncoding(code.getType());
  auto plain = code.getDefiningOp<arith::TruncFOp>();
  auto scaling = code.getDefiningOp<arith::ScalingTruncFOp>();
  if (!element || !element->is(Encoding::Kind::Float) ||
      code.getParentBlock() != op.getBlock() ||
      (!scaling && (!plain || op.getNumDpsInputs() < 2)))
    return Error::success();
  if (scaling ? !roundsByDefault(scaling) : !roundsByDefault(plain))
    return makeError("it does not round to the nearest even code");

  QuantizerMatcher matcher(op, *element);
  if (Error error = matcher.match(matcher.tracer.getRootScalar(code)))
    return error;
  LoopNest &nest = matcher.tracer.nest;
  Blocking blocking(nest, matcher.input, matcher.scales);
  TensorSpec spec{};
  if (Error error = findFormat(code.getType(), matcher.scales.element,
                               nest.getExtent(blocking.within))
                        .moveInto(spec.format))
    return error;

  // The scales may have users before `op`.
  Emitter b(matcher.scales.tensor.getDefiningOp());
  Index index = blocking.getIndex(blocking.getReductionFactors());
  Value input = nest.emitReshape(b, matcher.input, index);
  spec.shape = Shape(getLogicalShape(input.getType()));
  if (Error error = spec.verify())
    return error;
  Value tensor =
      QuantizeOp::create(b, toTensorType(b.getContext(), spec), input, Value(),
                         b.getAttr<RuleAttr>(Rule::Floor));
  auto [codes, scales] =
      disassembleNarrow(b, tensor, code.getType(), matcher.scales.element);
  matcher.scales.tensor.replaceAllUsesWith(emitReshapeLike(
      b, nest,
      {scales, blocking.getIndex(blocking.blocks), matcher.scales.element},
      matcher.scales));
  op->getResult(0).replaceAllUsesWith(emitReshapeLike(
      b, nest, {codes, index, code.getType()}, getOutput(op, nest)));
  return Error::success();
}
