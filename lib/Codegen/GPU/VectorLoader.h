//===- VectorLoader.h - A thread's eight elements of a row ------*- C++ -*-===//

#ifndef MXQ_LIB_CODEGEN_GPU_VECTORLOADER_H
#define MXQ_LIB_CODEGEN_GPU_VECTORLOADER_H

#include "mxq/Codegen/Common/Operand.h"
#include "mxq/Codegen/GPU/PackedCodes.h"

namespace mxq::gpugen {

/// Loads the `count` bytes at `first` in a row of codes or floats, as words.
/// Bytes past the row's end are zero. With `isUnguarded`, there must be none,
/// and the row must be aligned.
Exprs loadRowBytes(GpuEmitter &b, const Operand &operand, Expr row, Expr first,
                   int64_t count, bool isUnguarded = false);
/// Stores `count` bytes at `first` in a row of `rowBytes`, up to the row's end.
void storeRowBytes(GpuEmitter &b, Expr data, Expr rowBytes, Expr row,
                   Expr first, llvm::ArrayRef<Expr> words, int64_t count,
                   bool isUnguarded = false);

/// The eight elements from column `k` of `row`, as words.
Exprs loadVector(GpuEmitter &b, const Operand &operand, Expr row, Expr k);
/// The code of their scale. Past the row's end, it is the last block's.
Expr loadVectorScale(const Operand &operand, Expr row, Expr k);

} // namespace mxq::gpugen

#endif // MXQ_LIB_CODEGEN_GPU_VECTORLOADER_H
