//===- Expr.h - IR values with C++ operators --------------------*- C++ -*-===//
//
// Lets a generator read like the kernel it emits. Operators pick the integer or
// floating-point op from the type, and broadcast scalars and literals to match
// the other operand, so one piece of code serves every vector width.
//
//===----------------------------------------------------------------------===//

#ifndef MXQ_BUILDER_EXPR_H
#define MXQ_BUILDER_EXPR_H

#include "mlir/IR/Value.h"

#include <variant>

namespace mxq {

class Emitter;

/// A value, or a literal that will take its type from where it is used.
class Expr {
public:
  Expr(Emitter &emitter, mlir::Value value) : owner(&emitter), storage(value) {}
  template <typename T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  Expr(T literal) : storage(static_cast<int64_t>(literal)) {}
  Expr(double literal) : storage(literal) {}

  bool isLiteral() const { return !owner; }
  Emitter &emitter() const { return *owner; }
  operator mlir::Value() const { return std::get<mlir::Value>(storage); }

  mlir::Type type() const { return mlir::Value(*this).getType(); }
  mlir::Type elementType() const;
  bool isFloat() const;
  /// The length of a vector, and 0 for a scalar.
  int64_t lanes() const;

  /// Gives a literal the type `type`, and broadcasts a scalar to it.
  Expr as(Emitter &emitter, mlir::Type type) const;
  Expr splat(int64_t count) const;

  /// Reads the same bits as another element type. The lane count follows.
  Expr bitcast(mlir::Type element) const;
  Expr asF32() const;
  Expr asI32() const;
  /// Converts each element, reading integers as unsigned or as signed.
  Expr convert(mlir::Type element) const;
  Expr convertSigned(mlir::Type element) const;

  Expr operator[](int64_t lane) const;
  llvm::SmallVector<Expr, 4> unpack() const;
  /// A vector of `count` lanes. Lane i is lane `source(i)` of this vector
  /// followed by `other`.
  Expr shuffle(Expr other, int64_t count,
               llvm::function_ref<int64_t(int64_t)> source) const;
  Expr shuffle(int64_t count,
               llvm::function_ref<int64_t(int64_t)> source) const;
  Expr slice(int64_t first, int64_t count) const;

private:
  mlir::Type withElementType(mlir::Type element) const;
  Expr convertImpl(mlir::Type element, bool isSigned) const;

  Emitter *owner = nullptr;
  std::variant<mlir::Value, int64_t, double> storage;
};

/// Adding to a pointer moves it by bytes.
Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator*(Expr a, Expr b);
/// Integers are unsigned for `/`, `%` and `>>`, and signed everywhere else.
Expr operator/(Expr a, Expr b);
Expr operator%(Expr a, Expr b);
Expr operator&(Expr a, Expr b);
Expr operator|(Expr a, Expr b);
Expr operator^(Expr a, Expr b);
Expr operator<<(Expr a, Expr b);
Expr operator>>(Expr a, Expr b);

/// A comparison with NaN is false, as in C++.
Expr operator==(Expr a, Expr b);
Expr operator!=(Expr a, Expr b);
Expr operator<(Expr a, Expr b);
Expr operator<=(Expr a, Expr b);
inline Expr operator>(Expr a, Expr b) { return b < a; }
inline Expr operator>=(Expr a, Expr b) { return b <= a; }

Expr select(Expr condition, Expr a, Expr b);
/// For floats, these return `a` if either is NaN.
Expr min(Expr a, Expr b);
Expr max(Expr a, Expr b);
inline Expr ceilDiv(Expr a, Expr b) { return (a + b - 1) / b; }
/// `a * b + c`, rounded once.
Expr fma(Expr a, Expr b, Expr c);

/// These reduce the lanes of a vector, and pass a scalar through.
Expr reduceOr(Expr condition);
Expr reduceAdd(Expr value);
Expr reduceMax(Expr value);

} // namespace mxq

#endif // MXQ_BUILDER_EXPR_H
