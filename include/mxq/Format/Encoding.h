//===- Encoding.h - The number type of an element or a scale ----*- C++ -*-===//

#ifndef MXQ_FORMAT_ENCODING_H
#define MXQ_FORMAT_ENCODING_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <string>

namespace mxq {

/// How the code of an element or of a scale maps to a number.
struct Encoding {
  enum class Kind : uint8_t {
    Float,         ///< `eXmY`: sign, exponent, mantissa.
    Integer,       ///< `i8`, `int8`: two's complement over 2^mantissaBits.
    UnsignedFloat, ///< `ueXmY`: exponent, mantissa; all ones is NaN.
    PowerOfTwo,    ///< `e8m0`: 2^(code - 127); 255 is NaN.
    F32,
  };

  Kind kind;
  uint8_t exponentBits;
  uint8_t mantissaBits;

  static llvm::Expected<Encoding> parseElement(llvm::StringRef name);
  static llvm::Expected<Encoding> parseScale(llvm::StringRef name);
  std::string str() const;

  bool is(Kind other) const { return kind == other; }
  bool operator==(const Encoding &) const = default;

  /// The width of a code.
  int bits() const;
  int bias() const { return (1 << (exponentBits - 1)) - 1; }
  /// The code of the largest finite value. Magnitudes above it are NaN, except
  /// that the first is infinite if `hasInfinity()`.
  uint32_t getMaxFiniteCode() const;
  bool hasInfinity() const;
  /// Whether it is one of the FP4, FP6 and FP8 that hardware knows.
  bool isOcpFloat() const;

  /// The value of `code`. Every finite one is exact in f32.
  float decode(uint32_t code) const;
  float getMaxValue() const { return decode(getMaxFiniteCode()); }
  /// The value of code 1. Every element is a whole multiple of it.
  float unit() const { return decode(1); }
  /// The largest magnitude of an element, as such a multiple. Integers reach
  /// -128.
  double getMaxUnits() const {
    return is(Kind::Integer) ? 128 : getMaxValue() / unit();
  }
  /// floor(log2(getMaxValue())).
  int maxExponent() const;
  /// How many bits follow the leading one of the largest value.
  int fractionBits() const { return is(Kind::Integer) ? 6 : mantissaBits; }
};

} // namespace mxq

#endif // MXQ_FORMAT_ENCODING_H
