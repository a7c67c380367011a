//===- Emitter.cpp - Constants and control flow for generators ------------===//

#include "mxq/Builder/Emitter.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mxq;

Exprs Emitter::wrap(ValueRange values) {
  return llvm::map_to_vector<4>(values,
                                [&](Value value) { return (*this)(value); });
}

Exprs Emitter::getSizes(Value shaped) {
  auto type = cast<ShapedType>(shaped.getType());
  Exprs sizes;
  for (int64_t dim = 0; dim < type.getRank(); ++dim) {
    if (!type.isDynamicDim(dim))
      sizes.push_back(index(type.getDimSize(dim)));
    else if (isa<MemRefType>(type))
      sizes.push_back(emit<memref::DimOp>(shaped, dim));
    else
      sizes.push_back(emit<tensor::DimOp>(shaped, dim));
  }
  return sizes;
}

Expr Emitter::product(ArrayRef<Expr> sizes) {
  Expr result = index(1);
  for (Expr size : sizes)
    result = result * size;
  return result;
}

void Emitter::emitInRegion(OpBuilder &nested, function_ref<void()> body) {
  InsertionGuard guard(*this);
  restoreInsertionPoint(nested.saveInsertionPoint());
  body();
}

void Emitter::emitYield(ArrayRef<Expr> values) {
  scf::YieldOp::create(*this, unwrap(values));
}

void Emitter::loop(Expr begin, Expr end, Expr step,
                   function_ref<void(Expr)> body) {
  loop(begin, end, step, {}, [&](Expr inductionVariable, const Exprs &) {
    body(inductionVariable);
    return Exprs();
  });
}

Exprs Emitter::loop(Expr begin, Expr end, Expr step, ArrayRef<Expr> initial,
                    function_ref<Exprs(Expr, const Exprs &)> body) {
  Exprs range = {index(begin), index(end), index(step)};
  auto op = scf::ForOp::create(
      *this, range[0], range[1], range[2], unwrap(initial),
      [&](OpBuilder &nested, Location, Value inductionVariable,
          ValueRange carried) {
        emitInRegion(nested, [&] {
          emitYield(body((*this)(inductionVariable), wrap(carried)));
        });
      });
  return wrap(op.getResults());
}

Exprs Emitter::whileLoop(ArrayRef<Expr> initial,
                         function_ref<Expr(const Exprs &)> condition,
                         function_ref<Exprs(const Exprs &)> body) {
  SmallVector<Value> values = unwrap(initial);
  auto op = scf::WhileOp::create(
      *this, ValueRange(values).getTypes(), values,
      [&](OpBuilder &nested, Location, ValueRange carried) {
        emitInRegion(nested, [&] {
          scf::ConditionOp::create(*this, condition(wrap(carried)), carried);
        });
      },
      [&](OpBuilder &nested, Location, ValueRange carried) {
        emitInRegion(nested, [&] { emitYield(body(wrap(carried))); });
      });
  return wrap(op.getResults());
}

void Emitter::ifThen(Expr condition, function_ref<void()> then,
                     function_ref<void()> otherwise) {
  if (matchPattern(Value(condition), m_One()))
    return then();
  if (matchPattern(Value(condition), m_Zero()))
    return otherwise ? otherwise() : void();

  auto op = scf::IfOp::create(*this, condition, static_cast<bool>(otherwise));
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  then();
  if (otherwise) {
    setInsertionPointToStart(op.elseBlock());
    otherwise();
  }
}

Expr Emitter::emitIfElse(Expr condition, function_ref<Expr()> then,
                         function_ref<Expr()> otherwise) {
  auto region = [this](function_ref<Expr()> body) {
    return [this, body](OpBuilder &nested, Location) {
      emitInRegion(nested, [&] { emitYield(body()); });
    };
  };
  return (*this)(
      scf::IfOp::create(*this, condition, region(then), region(otherwise))
          .getResult(0));
}

void Emitter::check(Expr condition, const Twine &message) {
  if (!matchPattern(Value(condition), m_One()))
    cf::AssertOp::create(*this, condition, message.str());
}

Expr Emitter::toVector(ArrayRef<Expr> elements) {
  auto type = VectorType::get(llvm::size(elements), elements.front().type());
  return emit<vector::FromElementsOp>(type, unwrap(elements));
}

Expr Emitter::callIntrinsic(const Twine &name, Type result,
                            ArrayRef<Expr> arguments) {
  auto call = LLVM::CallIntrinsicOp::create(
      *this, result ? TypeRange(result) : TypeRange(), getStringAttr(name),
      unwrap(arguments), LLVM::FastmathFlagsAttr());
  return result ? (*this)(call.getResult(0)) : 0;
}

Exprs Emitter::emitInlineAsm(const Twine &text, char constraint,
                             ArrayRef<Expr> values, StringRef inputConstraints,
                             ArrayRef<Expr> inputs, bool hasSideEffects) {
  SmallVector<std::string> constraints(values.size(), {'=', constraint});
  for (size_t i = 0; i < values.size(); ++i)
    constraints.push_back(std::to_string(i));
  for (char each : inputConstraints)
    constraints.emplace_back(1, each);
  SmallVector<Value> operands = unwrap(values);
  llvm::append_range(operands, unwrap(inputs));

  Type type = values.front().type();
  if (values.size() > 1)
    type = LLVM::LLVMStructType::getLiteral(
        getContext(), SmallVector<Type>(values.size(), type));
  Value result = LLVM::InlineAsmOp::create(
                     *this, type, operands, text.str(),
                     llvm::join(constraints, ","), hasSideEffects,
                     /*is_align_stack=*/false, LLVM::TailCallKind::None,
                     LLVM::AsmDialectAttr(), ArrayAttr())
                     .getRes();
  if (values.size() == 1)
    return {(*this)(result)};
  return llvm::map_to_vector<4>(llvm::seq(llvm::size(values)), [&](int64_t i) {
    return emit<LLVM::ExtractValueOp>(result, i);
  });
}

Expr Emitter::storeSlots(ArrayRef<Expr> scalars) {
  // In the entry block, so that a loop does not grow the stack.
  InsertPoint insertionPoint = saveInsertionPoint();
  setInsertionPointToStart(&getInsertionBlock()
                                ->getParent()
                                ->getParentOfType<FunctionOpInterface>()
                                .front());
  Expr slots =
      emit<LLVM::AllocaOp>(getType<LLVM::LLVMPointerType>(), getI64Type(),
                           i32(scalars.size()), kSlotBytes);
  restoreInsertionPoint(insertionPoint);
  for (auto [slot, scalar] : llvm::enumerate(scalars)) {
    Expr stored = scalar.isLiteral() ? index(scalar) : scalar;
    if (stored.type().isIndex())
      stored = stored.convertSigned(getI64Type());
    LLVM::StoreOp::create(*this, stored, slots + slot * kSlotBytes);
  }
  return slots;
}

Exprs mxq::delinearize(Expr linearIndex, ArrayRef<Expr> sizes) {
  Exprs coordinates(sizes.size(), linearIndex);
  for (size_t dim = sizes.size(); dim-- > 1;) {
    coordinates[dim] = linearIndex % sizes[dim];
    coordinates[dim - 1] = linearIndex = linearIndex / sizes[dim];
  }
  return coordinates;
}
