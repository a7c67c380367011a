//===- Expr.cpp - IR values with C++ operators ----------------------------===//

#include "mxq/Builder/Expr.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mxq/Builder/Emitter.h"

using namespace mlir;
using namespace mxq;

Type Expr::elementType() const { return getElementTypeOrSelf(type()); }

bool Expr::isFloat() const { return isa<FloatType>(elementType()); }

int64_t Expr::lanes() const {
  auto vector = isLiteral() ? VectorType() : dyn_cast<VectorType>(type());
  return vector ? vector.getNumElements() : 0;
}

Type Expr::withElementType(Type element) const {
  return lanes() ? VectorType::get(lanes(), element) : element;
}

Expr Expr::as(Emitter &emitter, Type target) const {
  if (!isLiteral())
    return type() == target ? *this
                            : emitter.emit<vector::BroadcastOp>(target, *this);

  Type element = getElementTypeOrSelf(target);
  const auto *integer = std::get_if<int64_t>(&storage);
  TypedAttr attr;
  if (isa<FloatType>(element)) {
    attr = FloatAttr::get(element, integer ? static_cast<double>(*integer)
                                           : std::get<double>(storage));
  } else {
    unsigned width = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
    attr = IntegerAttr::get(element,
                            APInt(64, std::get<int64_t>(storage)).trunc(width));
  }
  if (auto vector = dyn_cast<VectorType>(target))
    attr = DenseElementsAttr::get(vector, attr);
  return emitter(arith::ConstantOp::create(emitter, attr));
}

Expr Expr::splat(int64_t count) const {
  return count ? as(*owner, VectorType::get(count, elementType())) : *this;
}

Expr Expr::bitcast(Type element) const {
  int64_t from = elementType().getIntOrFloatBitWidth();
  int64_t to = element.getIntOrFloatBitWidth();
  if (from == to)
    return owner->emit<arith::BitcastOp>(withElementType(element), *this);
  return owner->emit<vector::BitCastOp>(
      VectorType::get(lanes() * from / to, element), *this);
}

Expr Expr::asF32() const { return bitcast(owner->getF32Type()); }
Expr Expr::asI32() const { return bitcast(owner->getI32Type()); }

Expr Expr::convertImpl(Type element, bool isSigned) const {
  Type target = withElementType(element);
  if (target == type())
    return *this;
  if (element.isIndex() || elementType().isIndex())
    return isSigned ? owner->emit<arith::IndexCastOp>(target, *this)
                    : owner->emit<arith::IndexCastUIOp>(target, *this);
  if (isFloat() != isa<FloatType>(element)) {
    assert(isSigned && "unsigned float conversions are slow before AVX-512");
    return isFloat() ? owner->emit<arith::FPToSIOp>(target, *this)
                     : owner->emit<arith::SIToFPOp>(target, *this);
  }
  if (element.getIntOrFloatBitWidth() < elementType().getIntOrFloatBitWidth())
    return isFloat() ? owner->emit<arith::TruncFOp>(target, *this)
                     : owner->emit<arith::TruncIOp>(target, *this);
  if (isFloat())
    return owner->emit<arith::ExtFOp>(target, *this);
  return isSigned ? owner->emit<arith::ExtSIOp>(target, *this)
                  : owner->emit<arith::ExtUIOp>(target, *this);
}

Expr Expr::convert(Type element) const { return convertImpl(element, false); }
Expr Expr::convertSigned(Type element) const {
  return convertImpl(element, true);
}

Expr Expr::operator[](int64_t lane) const {
  return owner->emit<vector::ExtractOp>(*this, lane);
}

Exprs Expr::unpack() const {
  return llvm::map_to_vector<4>(llvm::seq(lanes()),
                                [&](int64_t lane) { return (*this)[lane]; });
}

Expr Expr::shuffle(Expr other, int64_t count,
                   function_ref<int64_t(int64_t)> source) const {
  return owner->emit<vector::ShuffleOp>(
      *this, other, llvm::map_to_vector(llvm::seq(count), source));
}

Expr Expr::shuffle(int64_t count, function_ref<int64_t(int64_t)> source) const {
  return shuffle(*this, count, source);
}

Expr Expr::slice(int64_t first, int64_t count) const {
  return shuffle(count, [&](int64_t lane) { return first + lane; });
}

/// Gives both operands one type, of at least `lanes` lanes.
static void unifyTypes(Expr &a, Expr &b, int64_t lanes = 0) {
  assert((!a.isLiteral() || !b.isLiteral()) && "no operand has a type");
  Expr typed = a.isLiteral() ? b : a;
  Type type = typed.elementType();
  if (int64_t count = std::max({a.lanes(), b.lanes(), lanes}))
    type = VectorType::get(count, type);
  a = a.as(typed.emitter(), type);
  b = b.as(typed.emitter(), type);
}

template <typename IntegerOp, typename FloatOp = IntegerOp>
static Expr emitBinary(Expr a, Expr b) {
  unifyTypes(a, b);
  return a.isFloat() ? a.emitter().emit<FloatOp>(a, b)
                     : a.emitter().emit<IntegerOp>(a, b);
}

static Expr emitComparison(arith::CmpIPredicate forIntegers,
                           arith::CmpFPredicate forFloats, Expr a, Expr b) {
  unifyTypes(a, b);
  return a.isFloat() ? a.emitter().emit<arith::CmpFOp>(forFloats, a, b)
                     : a.emitter().emit<arith::CmpIOp>(forIntegers, a, b);
}

Expr mxq::operator+(Expr a, Expr b) {
  if (a.isLiteral() || !isa<LLVM::LLVMPointerType>(a.type()))
    return emitBinary<arith::AddIOp, arith::AddFOp>(a, b);
  Emitter &emitter = a.emitter();
  Value bytes = emitter.index(b).convertSigned(emitter.getI64Type());
  return emitter.emit<LLVM::GEPOp>(a.type(), emitter.getI8Type(), a, bytes);
}

Expr mxq::operator-(Expr a, Expr b) {
  return emitBinary<arith::SubIOp, arith::SubFOp>(a, b);
}
Expr mxq::operator*(Expr a, Expr b) {
  return emitBinary<arith::MulIOp, arith::MulFOp>(a, b);
}
Expr mxq::operator/(Expr a, Expr b) {
  return emitBinary<arith::DivUIOp, arith::DivFOp>(a, b);
}
Expr mxq::operator%(Expr a, Expr b) { return emitBinary<arith::RemUIOp>(a, b); }
Expr mxq::operator&(Expr a, Expr b) { return emitBinary<arith::AndIOp>(a, b); }
Expr mxq::operator|(Expr a, Expr b) { return emitBinary<arith::OrIOp>(a, b); }
Expr mxq::operator^(Expr a, Expr b) { return emitBinary<arith::XOrIOp>(a, b); }
Expr mxq::operator<<(Expr a, Expr b) { return emitBinary<arith::ShLIOp>(a, b); }
Expr mxq::operator>>(Expr a, Expr b) {
  return emitBinary<arith::ShRUIOp>(a, b);
}

Expr mxq::operator==(Expr a, Expr b) {
  return emitComparison(arith::CmpIPredicate::eq, arith::CmpFPredicate::OEQ, a,
                        b);
}
Expr mxq::operator!=(Expr a, Expr b) {
  return emitComparison(arith::CmpIPredicate::ne, arith::CmpFPredicate::UNE, a,
                        b);
}
Expr mxq::operator<(Expr a, Expr b) {
  return emitComparison(arith::CmpIPredicate::slt, arith::CmpFPredicate::OLT, a,
                        b);
}
Expr mxq::operator<=(Expr a, Expr b) {
  return emitComparison(arith::CmpIPredicate::sle, arith::CmpFPredicate::OLE, a,
                        b);
}

Expr mxq::select(Expr condition, Expr a, Expr b) {
  unifyTypes(a, b, condition.lanes());
  return a.emitter().emit<arith::SelectOp>(condition, a, b);
}

Expr mxq::min(Expr a, Expr b) {
  unifyTypes(a, b);
  return a.isFloat() ? select(b < a, b, a) : emitBinary<arith::MinSIOp>(a, b);
}

Expr mxq::max(Expr a, Expr b) {
  unifyTypes(a, b);
  return a.isFloat() ? select(a < b, b, a) : emitBinary<arith::MaxSIOp>(a, b);
}

Expr mxq::fma(Expr a, Expr b, Expr c) {
  unifyTypes(a, b, c.lanes());
  if (!a.lanes())
    return a.emitter().emit<LLVM::FMAOp>(a, b, c);
  return a.emitter().emit<vector::FMAOp>(a, b, c);
}

static Expr emitReduction(vector::CombiningKind kind, Expr value) {
  return value.lanes() ? value.emitter().emit<vector::ReductionOp>(kind, value)
                       : value;
}

Expr mxq::reduceOr(Expr condition) {
  return emitReduction(vector::CombiningKind::OR, condition);
}
Expr mxq::reduceAdd(Expr value) {
  return emitReduction(vector::CombiningKind::ADD, value);
}
Expr mxq::reduceMax(Expr value) {
  return emitReduction(vector::CombiningKind::MAXSI, value);
}
