//===- Tensors.h - Builtin tensors, one element at a time -------*- C++ -*-===//

#ifndef MXQ_CODEGEN_COMMON_TENSORS_H
#define MXQ_CODEGEN_COMMON_TENSORS_H

#include "mxq/Builder/Emitter.h"
#include "mxq/Format/Layout.h"

namespace mxq {

Exprs replaceLast(llvm::ArrayRef<Expr> index, Expr last);

/// `index` must be in bounds: it is never checked.
Expr extractElement(Emitter &b, mlir::Value tensor, llvm::ArrayRef<Expr> index);
/// Reads zero past the end of any dimension, none of which may be empty. A
/// float is widened to f32.
Expr extractOrZero(Emitter &b, mlir::Value tensor, llvm::ArrayRef<Expr> index);
/// The code at a logical index of packed rows.
Expr extractCode(Emitter &b, mlir::Value bytes, const Tiling &tiling, int bits,
                 llvm::ArrayRef<Expr> index);
/// One byte of a packed row, where `code(k)` is its k-th code.
Expr packByte(Emitter &b, Expr byte, int bits,
              llvm::function_ref<Expr(Expr)> code);

mlir::Value createEmpty(Emitter &b, llvm::ArrayRef<Expr> sizes,
                        mlir::Type element);
mlir::Value fillWithZeros(Emitter &b, mlir::Value output);
mlir::Value castToShape(Emitter &b, mlir::Value tensor, ShapeRef shape);

/// A `linalg.generic` whose first loops index `output`, and whose others
/// reduce. `body` takes the loop indices, and an element of each operand.
mlir::Value createGeneric(
    Emitter &b, mlir::ValueRange inputs,
    llvm::ArrayRef<mlir::AffineMap> inputMaps, mlir::Value output,
    int64_t reductionCount,
    llvm::function_ref<Expr(llvm::ArrayRef<Expr>, const Exprs &)> body);
/// Fills `output` with a function of each index.
mlir::Value generateTensor(Emitter &b, mlir::Value output,
                           llvm::function_ref<Expr(llvm::ArrayRef<Expr>)> body);

} // namespace mxq

#endif // MXQ_CODEGEN_COMMON_TENSORS_H
