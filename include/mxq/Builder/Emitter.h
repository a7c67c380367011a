//===- Emitter.h - Constants and control flow for generators ----*- C++ -*-===//

#ifndef MXQ_BUILDER_EMITTER_H
#define MXQ_BUILDER_EMITTER_H

#include "mlir/IR/Builders.h"
#include "mxq/Builder/Expr.h"
#include "mxq/Format/CallingConvention.h"

namespace mxq {

using Exprs = llvm::SmallVector<Expr, 4>;

/// A builder whose values are `Expr`s. Bodies are lambdas that emit through the
/// same emitter, which moves into each region and out again.
class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  Emitter(mlir::Location loc, const mlir::OpBuilder &builder)
      : ImplicitLocOpBuilder(loc, builder) {}
  /// Emits before `op`, with its location.
  explicit Emitter(mlir::Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}
  Emitter(const Emitter &) = delete;

  Expr operator()(mlir::Value value) { return {*this, value}; }
  Exprs wrap(mlir::ValueRange values);
  static llvm::SmallVector<mlir::Value> unwrap(llvm::ArrayRef<Expr> values) {
    return {values.begin(), values.end()};
  }

  /// Creates, or folds, an op that has one result.
  template <typename Op, typename... Args>
  Expr emit(const Args &...args) {
    return {*this,
            OpBuilder::createOrFold<Op>(getLoc(), unwrapArgument(args)...)};
  }

  /// These give a type to a literal, and pass a value of that type through.
  Expr index(Expr value) { return value.as(*this, getIndexType()); }
  Expr i32(Expr value) { return value.as(*this, getI32Type()); }
  Expr f32(Expr value) { return value.as(*this, getF32Type()); }

  /// The sizes of a tensor or a memref.
  Exprs getSizes(mlir::Value shaped);
  Expr product(llvm::ArrayRef<Expr> sizes);

  /// Runs `body` with the emitter at the insertion point of `nested`.
  void emitInRegion(mlir::OpBuilder &nested, llvm::function_ref<void()> body);

  void loop(Expr begin, Expr end, Expr step,
            llvm::function_ref<void(Expr)> body);
  /// A loop that carries values, and returns their final values.
  Exprs loop(Expr begin, Expr end, Expr step, llvm::ArrayRef<Expr> initial,
             llvm::function_ref<Exprs(Expr, const Exprs &)> body);
  Exprs whileLoop(llvm::ArrayRef<Expr> initial,
                  llvm::function_ref<Expr(const Exprs &)> condition,
                  llvm::function_ref<Exprs(const Exprs &)> body);

  void ifThen(Expr condition, llvm::function_ref<void()> then,
              llvm::function_ref<void()> otherwise = nullptr);
  /// Evaluates only one branch, unlike `select`.
  Expr emitIfElse(Expr condition, llvm::function_ref<Expr()> then,
                  llvm::function_ref<Expr()> otherwise);

  Expr toVector(llvm::ArrayRef<Expr> elements);
  /// Calls one of LLVM's intrinsics. With a null `result`, it gives 0.
  Expr callIntrinsic(const llvm::Twine &name, mlir::Type result,
                     llvm::ArrayRef<Expr> arguments);

  /// Passes `values` through assembly that keeps them in their
  /// registers, of class `constraint`. They are its first operands, and
  /// `inputs` the last.
  Exprs emitInlineAsm(const llvm::Twine &text, char constraint,
                      llvm::ArrayRef<Expr> values,
                      llvm::StringRef inputConstraints = "",
                      llvm::ArrayRef<Expr> inputs = {},
                      bool hasSideEffects = true);
  /// Stores scalars to consecutive slots on the stack.
  Expr storeSlots(llvm::ArrayRef<Expr> scalars);

  /// Stops the program with `message` unless `condition` holds.
  void check(Expr condition, const llvm::Twine &message);

private:
  template <typename T>
  static T unwrapArgument(const T &argument) {
    return argument;
  }
  static mlir::Value unwrapArgument(const Expr &argument) { return argument; }

  void emitYield(llvm::ArrayRef<Expr> values);
};

/// Converts a linear index in row-major order to coordinates.
Exprs delinearize(Expr linearIndex, llvm::ArrayRef<Expr> sizes);

} // namespace mxq

#endif // MXQ_BUILDER_EMITTER_H
