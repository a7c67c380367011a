//===- Encoding.cpp - The number type of an element or a scale ------------===//

#include "mxq/Format/Encoding.h"

#include "mxq/Support/Error.h"

#include <bit>
#include <cmath>
#include <optional>

using namespace llvm;
using namespace mxq;
using Kind = Encoding::Kind;

static constexpr Encoding kE4M3{Kind::Float, 4, 3};
static constexpr Encoding kE5M2{Kind::Float, 5, 2};

/// Reads `prefix` X "m" Y, if X is in range and the code fits in a byte.
static std::optional<Encoding> parseFloat(StringRef name, StringRef prefix,
                                          Kind kind, int minExponentBits,
                                          int maxExponentBits) {
  Encoding result{kind, 0, 0};
  if (!name.consume_front(prefix) ||
      name.consumeInteger(10, result.exponentBits) ||
      !name.consume_front("m") || name.getAsInteger(10, result.mantissaBits))
    return std::nullopt;
  if (result.exponentBits < minExponentBits ||
      result.exponentBits > maxExponentBits || result.bits() > 8)
    return std::nullopt;
  return result;
}

Expected<Encoding> Encoding::parseElement(StringRef name) {
  if (name == "i8")
    return Encoding{Kind::Integer, 0, 0};
  if (name == "int8")
    return Encoding{Kind::Integer, 0, 6};
  if (std::optional<Encoding> result = parseFloat(name, "e", Kind::Float, 1, 5))
    return *result;
  return makeError("'{0}' is not an element: expected i8, int8, or eXmY with X "
                   "from 1 to 5 and at most 8 bits, the sign included",
                   name);
}

Expected<Encoding> Encoding::parseScale(StringRef name) {
  if (name == "e8m0")
    return Encoding{Kind::PowerOfTwo, 8, 0};
  if (name == "f32")
    return Encoding{Kind::F32, 8, 23};
  if (std::optional<Encoding> result =
          parseFloat(name, "ue", Kind::UnsignedFloat, 2, 7))
    return *result;
  return makeError("'{0}' is not a scale: expected e8m0, f32, or ueXmY with X "
                   "from 2 to 7 and at most 8 bits",
                   name);
}

std::string Encoding::str() const {
  if (is(Kind::Integer))
    return mantissaBits ? "int8" : "i8";
  if (is(Kind::F32))
    return "f32";
  return formatv("{0}e{1}m{2}", is(Kind::UnsignedFloat) ? "u" : "",
                 int{exponentBits}, int{mantissaBits});
}

int Encoding::bits() const {
  if (is(Kind::Integer))
    return 8;
  bool hasSign = is(Kind::Float) || is(Kind::F32);
  return (hasSign ? 1 : 0) + exponentBits + mantissaBits;
}

bool Encoding::isOcpFloat() const {
  return is_contained<std::initializer_list<Encoding>>({{Kind::Float, 2, 1},
                                                        {Kind::Float, 2, 3},
                                                        {Kind::Float, 3, 2},
                                                        kE4M3,
                                                        kE5M2},
                                                       *this);
}

bool Encoding::hasInfinity() const { return *this == kE5M2 || is(Kind::F32); }

uint32_t Encoding::getMaxFiniteCode() const {
  if (is(Kind::Integer))
    return 127;
  uint32_t allOnes = (1U << (exponentBits + mantissaBits)) - 1;
  if (hasInfinity())
    return allOnes - (1U << mantissaBits);
  bool allFinite = is(Kind::Float) && !(*this == kE4M3);
  return allFinite ? allOnes : allOnes - 1;
}

int Encoding::maxExponent() const { return std::ilogb(getMaxValue()); }

/// Scales in f64, where no value of an encoding is subnormal.
static float scaleByPowerOfTwo(int value, int exponent) {
  return static_cast<float>(std::ldexp(static_cast<double>(value), exponent));
}

float Encoding::decode(uint32_t code) const {
  if (is(Kind::F32))
    return std::bit_cast<float>(code);
  if (is(Kind::Integer))
    return scaleByPowerOfTwo(static_cast<int8_t>(code), -mantissaBits);

  uint32_t signBit = is(Kind::Float) ? 1U << (bits() - 1) : 0;
  float sign = (code & signBit) ? -1.0F : 1.0F;
  uint32_t magnitude = code & ~signBit;
  if (magnitude > getMaxFiniteCode())
    return hasInfinity() && magnitude == getMaxFiniteCode() + 1
               ? sign * INFINITY
               : NAN;

  int field = static_cast<int>(magnitude >> mantissaBits);
  if (is(Kind::PowerOfTwo))
    return scaleByPowerOfTwo(1, field - bias());
  int one = 1 << mantissaBits;
  int significand = (static_cast<int>(magnitude) % one) + (field ? one : 0);
  return sign * scaleByPowerOfTwo(significand,
                                  std::max(field, 1) - bias() - mantissaBits);
}
