//===- CheckEmitter.h - Emits an op's run-time checks -----------*- C++ -*-===//

#ifndef MXQ_DIALECT_TRANSFORMS_CHECKEMITTER_H
#define MXQ_DIALECT_TRANSFORMS_CHECKEMITTER_H

#include "mxq/Builder/Emitter.h"

namespace mxq {

/// Marks an op that depends on an `mxq.assert` before it.
constexpr llvm::StringLiteral kCheckedAttrName = "mxq.checked";
/// Marks a generated `tensor.extract`, which needs no check.
constexpr llvm::StringLiteral kInBoundsAttrName = "in_bounds";

/// "NAME at LOCATION", as run-time errors call `op`.
std::string describeOp(mlir::Operation *op);

/// A message is a rule, which may be followed by ", got " and a `{}` for each
/// value.
class CheckEmitter : public Emitter {
public:
  /// Emits before `op`. Unless `isDetailed`, a check is a `cf.assert` of its
  /// rule alone, which needs nothing from mxq.
  explicit CheckEmitter(mlir::Operation *op, bool isDetailed = true)
      : CheckEmitter(op, mlir::OpBuilder(op), isDetailed) {}
  CheckEmitter(mlir::Operation *op, const mlir::OpBuilder &builder,
               bool isDetailed)
      : Emitter(op->getLoc(), builder), op(op), isDetailed(isDetailed) {}

  void require(Expr condition, const llvm::Twine &message,
               llvm::ArrayRef<Expr> values = {});
  /// As `require`, and makes `operand` depend on the check.
  void guard(mlir::OpOperand &operand, Expr condition,
             const llvm::Twine &message, llvm::ArrayRef<Expr> values = {});

  /// Whether `require` has emitted anything.
  bool hasAsserts = false;

private:
  mlir::Value createAssert(Expr condition, const llvm::Twine &message,
                           llvm::ArrayRef<Expr> values, mlir::Value guarded);

  mlir::Operation *op;
  bool isDetailed;
};

} // namespace mxq

#endif // MXQ_DIALECT_TRANSFORMS_CHECKEMITTER_H
