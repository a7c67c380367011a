//===- OpVisitor.h - Dispatch over the dialect's ops ------------*- C++ -*-===//
//
// TableGen generates the list of ops, so a visitor that lacks an overload for a
// new op fails to compile.
//
//===----------------------------------------------------------------------===//

#ifndef MXQ_DIALECT_IR_OPVISITOR_H
#define MXQ_DIALECT_IR_OPVISITOR_H

#include "mxq/Dialect/IR/MxqOps.h"

namespace mxq {
namespace detail {
template <typename... Ops, typename Visitor>
void forEachType(Visitor &visit) {
  (visit.template operator()<Ops>(), ...);
}
} // namespace detail

/// Calls `visit<Op>()` for each op class of the dialect.
template <typename Visitor>
void forEachOpType(Visitor visit) {
  detail::forEachType<
#define GET_OP_LIST
#include "mxq/Dialect/IR/MxqOps.cpp.inc"
      >(visit);
}

/// Calls `visit<Op>()` for each op class that implements `PartOpInterface`.
template <typename Visitor>
void forEachPartOpType(Visitor visit) {
  forEachOpType([&]<typename Op>() {
    if constexpr (Op::template hasTrait<PartOpInterface::Trait>())
      visit.template operator()<Op>();
  });
}

/// Calls `visit` with `op` cast to its concrete class. `visit` may erase it.
template <typename Visitor>
void visitPartOp(PartOpInterface op, Visitor visit) {
  mlir::TypeID type = op->getName().getTypeID();
  forEachPartOpType([&]<typename Op>() {
    if (type == mlir::TypeID::get<Op>())
      visit(llvm::cast<Op>(op.getOperation()));
  });
}

} // namespace mxq

#endif // MXQ_DIALECT_IR_OPVISITOR_H
