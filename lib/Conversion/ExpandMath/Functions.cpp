//===- Functions.cpp - Elementary functions as arithmetic -----------------===//

#include "Functions.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <bit>
#include <numbers>

using namespace mlir;
using namespace mxq;
using std::numbers::ln2;
using std::numbers::log2e;
using std::numbers::pi;

//===----------------------------------------------------------------------===//
// Primitives
//===----------------------------------------------------------------------===//

template <typename Op>
static Expr apply(Expr x) {
  return x.emitter().emit<Op>(x);
}

static Expr bitcastToInteger(Expr x) {
  return x.bitcast(
      x.emitter().getIntegerType(x.elementType().getIntOrFloatBitWidth()));
}

Expr elementary::abs(Expr x) { return apply<math::AbsFOp>(x); }
Expr elementary::hasSignBit(Expr x) { return bitcastToInteger(x) < 0; }

static Expr negate(Expr x) { return apply<arith::NegFOp>(x); }
static Expr emitSqrt(Expr x) { return apply<math::SqrtOp>(x); }

static Expr copySign(Expr magnitude, Expr sign) {
  return sign.emitter().emit<math::CopySignOp>(magnitude, sign);
}

/// Fused only where the target can, since a call of `fma` would be slow.
static Expr multiplyAdd(Expr a, Expr b, Expr c) {
  Emitter &emitter = a.emitter();
  return emitter.emit<LLVM::FMulAddOp>(a, b.as(emitter, a.type()),
                                       c.as(emitter, a.type()));
}

/// `coefficients` start with the constant one.
static Expr evaluatePolynomial(Expr x, ArrayRef<double> coefficients) {
  Expr result = coefficients.back();
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    result = multiplyAdd(x, result, coefficient);
  return result;
}

/// The sum of `getCoefficient(i) * x^i` for each i below `termCount`.
static Expr evaluateSeries(Expr x, int termCount,
                           function_ref<double(int)> getCoefficient) {
  return evaluatePolynomial(
      x, llvm::map_to_vector(llvm::seq(termCount), getCoefficient));
}

static double invertFactorial(int n) {
  return n <= 1 ? 1 : invertFactorial(n - 1) / n;
}

/// Adding this rounds to an integer, and leaves that in the low bits.
static double getRoundingBias(Expr x) {
  return x.elementType().isF32() ? 0x1.8p23 : 0x1.8p52;
}

//===----------------------------------------------------------------------===//
// Exponentials and logarithms
//===----------------------------------------------------------------------===//

namespace {
/// e^x as 2^exponent * (1 + fraction), for |x| up to 700.
struct Exponential {
  explicit Exponential(Expr x) : exponent(0), fraction(0) {
    // The first part has so few bits that its products are exact.
    constexpr double kLn2High = 0x1.62E4p-1;
    Expr biased = multiplyAdd(x, log2e, getRoundingBias(x));
    Expr n = biased - getRoundingBias(x);
    Expr r = multiplyAdd(n, kLn2High - ln2, multiplyAdd(n, -kLn2High, x));
    // Minimax coefficients for f32, and Taylor's for f64.
    Expr tail =
        x.elementType().isF32()
            ? evaluatePolynomial(r, {0.49999997, 0.16666543, 0.041667193,
                                     0.00836653, 0.0013883114})
            : evaluateSeries(r, 8,
                             [](int i) { return invertFactorial(i + 2); });
    fraction = multiplyAdd(r * r, tail, r);
    exponent =
        bitcastToInteger(biased) -
        bitcastToInteger(Expr(getRoundingBias(x)).as(x.emitter(), x.type()));
  }

  /// 2^n, for a normal one.
  Expr getPowerOfTwo(Expr n) const {
    Type type = fraction.elementType();
    return (type.isF32() ? (n + 127) << 23 : (n + 1023) << 52).bitcast(type);
  }

  /// e^x + `addend`, with no cancellation for an addend of -1.
  Expr evaluate(double addend) const {
    Expr scale = getPowerOfTwo(exponent);
    return multiplyAdd(scale, fraction, addend ? scale + addend : scale);
  }

  Expr exponent;
  Expr fraction;
};
} // namespace

static Expr clamp(Expr x, double low, double high) {
  return min(max(x, low), high);
}

Expr elementary::expF32(Expr x) {
  Exponential parts(clamp(x, -104, 89));
  // In two steps, so that the last one overflows, or rounds to a subnormal.
  Expr half = parts.exponent.emitter().emit<arith::ShRSIOp>(
      parts.exponent, Expr(1).as(x.emitter(), parts.exponent.type()));
  return (parts.fraction + 1) * parts.getPowerOfTwo(half) *
         parts.getPowerOfTwo(parts.exponent - half);
}

Expr elementary::tanhF32(Expr x) {
  Expr t = Exponential(min(abs(x), 10) * 2).evaluate(-1);
  return copySign(t / (t + 2), x);
}

Expr elementary::erfF32(Expr x) {
  // Minimax fits: of erf(a) / a - 1 in a^2 up to 1, and of log(erfc(a)) above.
  Expr a = min(abs(x), 4);
  Expr correction = evaluatePolynomial(
      a * a, {0.12837917, -0.37612626, 0.112835854, -0.026853813, 0.0051883277,
              -0.00080101937, 7.853861e-05});
  Expr logErfc =
      evaluatePolynomial(a - 1, {-1.8496056, -2.6389585, -0.84322697,
                                 -0.04102591, 0.009026003, -0.0011504195});
  return copySign(select(a < 1, multiplyAdd(a, correction, a),
                         1 - Exponential(logErfc).evaluate(0)),
                  x);
}

Expr elementary::exp(Expr x) {
  return Exponential(clamp(x, -700, 700)).evaluate(0);
}

Expr elementary::expm1(Expr x) {
  return select(x == 0, x, Exponential(clamp(x, -700, 700)).evaluate(-1));
}

Expr elementary::log(Expr x) {
  // x = 2^e * m, with m from sqrt(1/2) to sqrt(2).
  constexpr auto kRootHalfBits =
      std::bit_cast<int64_t>(std::numbers::sqrt2 / 2);
  Emitter &b = x.emitter();
  Expr shifted =
      bitcastToInteger(x) + (std::bit_cast<int64_t>(1.0) - kRootHalfBits);
  Expr e = ((shifted >> 52).convert(b.getI32Type()) - 1023)
               .convertSigned(b.getF64Type());
  Expr m = ((shifted & ((int64_t{1} << 52) - 1)) + kRootHalfBits)
               .bitcast(b.getF64Type());
  Expr s = (m - 1) / (m + 1);
  Expr logM =
      s * evaluateSeries(s * s, 8, [](int i) { return 2.0 / (2 * i + 1); });
  Expr special = select(x == 0, -INFINITY, select(x < 0, NAN, x));
  return select((x > 0) & (x < INFINITY), multiplyAdd(e, ln2, logM), special);
}

Expr elementary::log1p(Expr x) {
  return select(abs(x) < 1e-5, x * (1 - x * 0.5), log(x + 1));
}

Expr elementary::pow(Expr x, Expr y) {
  auto isInteger = [](Expr value) {
    return apply<math::TruncOp>(value) == value;
  };
  Expr magnitude = exp(select(abs(x) == 1, 0, y * log(abs(x))));
  Expr isNegative = hasSignBit(x) & isInteger(y) & (isInteger(y * 0.5) == 0);
  Expr isComplex = (x < 0) & (x > -INFINITY) & (isInteger(y) == 0);
  return select(
      y == 0, 1,
      select(isComplex, NAN, select(isNegative, negate(magnitude), magnitude)));
}

Expr elementary::cbrt(Expr x) {
  return copySign(exp(log(abs(x)) * (1.0 / 3)), x);
}

Expr elementary::erfc(Expr x) {
  // A minimax fit of erfc(a) * exp(a^2) * (a + 3).
  Expr a = min(abs(x), 11);
  Expr scaled = evaluatePolynomial(
      (a - 3) / (a + 3),
      {1.074006908479, -0.8833944783024, 0.5902282150163, -0.3104663118119,
       0.119530422694, -0.02683633310587, -0.001232616797426, 0.003064020450181,
       -0.0004784830776793, -0.0002990322286752, 1.342459659262e-05});
  Expr tail = exp(negate(a * a)) * scaled / (a + 3);
  return select(x < 0, 2 - tail, tail);
}

//===----------------------------------------------------------------------===//
// Hyperbolic functions
//===----------------------------------------------------------------------===//

Expr elementary::sinh(Expr x) {
  Expr t = expm1(abs(x));
  return copySign((t + t / (t + 1)) * 0.5, x);
}

Expr elementary::cosh(Expr x) {
  Expr e = exp(abs(x));
  return (e + 1 / e) * 0.5;
}

Expr elementary::asinh(Expr x) {
  Expr a = abs(x);
  return copySign(select(a < 1e-5, a, log(a + emitSqrt(a * a + 1))), x);
}

Expr elementary::acosh(Expr x) {
  return select(x < 1, NAN, log(x + emitSqrt(x * x - 1)));
}

Expr elementary::atanh(Expr x) {
  Expr a = abs(x);
  return copySign(log1p(a * 2 / (1 - a)) * 0.5, x);
}

//===----------------------------------------------------------------------===//
// Trigonometric functions
//===----------------------------------------------------------------------===//

static double alternateSign(int i, double magnitude) {
  return i % 2 ? -magnitude : magnitude;
}

Expr elementary::atan2(Expr y, Expr x) {
  Expr isSteep = abs(y) > abs(x);
  Expr low = select(isSteep, abs(x), abs(y));
  Expr high = select(isSteep, abs(y), abs(x));
  // Two zeros, or two infinities, have no quotient.
  Expr t = select(low == high, select(low == 0, low, 1), low / high);
  Expr isLarge = t > std::numbers::sqrt2 - 1;
  Expr u = select(isLarge, (t - 1) / (t + 1), t);
  Expr angle = u * evaluateSeries(u * u, 10, [](int i) {
                 return alternateSign(i, 1.0 / (2 * i + 1));
               });
  angle = select(isLarge, angle + pi / 4, angle);
  angle = select(isSteep, pi / 2 - angle, angle);
  return copySign(select(hasSignBit(x), pi - angle, angle), y);
}

Expr elementary::asin(Expr x) { return atan2(x, emitSqrt(1 - x * x)); }
Expr elementary::acos(Expr x) { return atan2(emitSqrt(1 - x * x), x); }

std::pair<Expr, Expr> elementary::sincos(Expr x) {
  // The first 196 bits of 2/pi. With 28 bits each, their products with an f32
  // are exact, and so is reducing those modulo a full period.
  constexpr int kTwoOverPi[] = {0xA2F9836, 0xE4E4415, 0x29FC275, 0x7D1F534,
                                0xDDC0DB6, 0x295993C, 0x439041F};
  Expr quadrant = Expr(0).as(x.emitter(), x.type());
  Expr fraction = quadrant;
  for (auto [index, bits] : llvm::enumerate(kTwoOverPi)) {
    Expr term = abs(x) * std::ldexp(bits, -28 * static_cast<int>(index + 1));
    fraction = fraction + (term - apply<math::RoundEvenOp>(term * 0.25) * 4);
    Expr whole = apply<math::RoundEvenOp>(fraction);
    quadrant = quadrant + whole;
    fraction = fraction - whole;
  }
  Expr r = fraction * (pi / 2);
  Expr sine = r * evaluateSeries(r * r, 6, [](int i) {
                return alternateSign(i, invertFactorial(2 * i + 1));
              });
  Expr cosine = evaluateSeries(
      r * r, 6, [](int i) { return alternateSign(i, invertFactorial(2 * i)); });
  auto getSine = [&](Expr quadrantBits) {
    Expr value = select((quadrantBits & 1) == 0, sine, cosine);
    return select((quadrantBits & 2) == 0, value, negate(value));
  };
  Expr quadrantBits = bitcastToInteger(quadrant + getRoundingBias(x));
  return {getSine(select(hasSignBit(x), quadrantBits + 2, quadrantBits)),
          getSine(quadrantBits + 1)};
}

Expr elementary::fmod(Expr x, Expr y) {
  // Long division, with digits so short that their products are exact. The
  // quotient of two f32 is below 2^277.
  constexpr int kDigitBits = 24;
  Expr remainder = abs(x);
  for (int shift = 11 * kDigitBits; shift >= 0; shift -= kDigitBits) {
    Expr divisor = abs(y) * std::ldexp(1, shift);
    remainder =
        select(remainder < divisor, remainder,
               remainder - apply<math::TruncOp>(remainder / divisor) * divisor);
  }
  return copySign(remainder, x);
}
