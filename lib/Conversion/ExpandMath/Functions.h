//===- Functions.h - Elementary functions as arithmetic ---------*- C++ -*-===//
//
// Each takes scalars or vectors, has no branch, and gives IEEE 754's special
// cases. Upstream's approximations lose those, and accuracy outside a small
// range.
//
//===----------------------------------------------------------------------===//

#ifndef MXQ_LIB_CONVERSION_EXPANDMATH_FUNCTIONS_H
#define MXQ_LIB_CONVERSION_EXPANDMATH_FUNCTIONS_H

#include "mxq/Builder/Emitter.h"

namespace mxq::elementary {

/// The activations. These take and give f32, within 3 ulps.
Expr expF32(Expr x);
Expr tanhF32(Expr x);
Expr erfF32(Expr x);

/// These take and give f64, for arguments that are exact in f32. Their relative
/// error is below 2^-26 wherever the result is in the range of f32.
Expr exp(Expr x);
Expr expm1(Expr x);
Expr log(Expr x);
Expr log1p(Expr x);
Expr sinh(Expr x);
Expr cosh(Expr x);
Expr asinh(Expr x);
Expr acosh(Expr x);
Expr atanh(Expr x);
Expr atan2(Expr y, Expr x);
Expr asin(Expr x);
Expr acos(Expr x);
Expr cbrt(Expr x);
Expr erfc(Expr x);
Expr pow(Expr x, Expr y);
std::pair<Expr, Expr> sincos(Expr x);
/// Exact, as C's `fmod`.
Expr fmod(Expr x, Expr y);

/// These take any float type.
Expr abs(Expr x);
Expr hasSignBit(Expr x);

} // namespace mxq::elementary

#endif // MXQ_LIB_CONVERSION_EXPANDMATH_FUNCTIONS_H
