//===- ImportUtils.h - What the importers share -----------------*- C++ -*-===//

#ifndef MXQ_IMPORT_COMMON_IMPORTUTILS_H
#define MXQ_IMPORT_COMMON_IMPORTUTILS_H

#include "mlir/IR/BuiltinOps.h"
#include "mxq/Builder/Emitter.h"
#include "mxq/Dialect/IR/MxqOps.h"

namespace mxq {

/// The format of elements and scales of these types, if mxq has one. `i8` is a
/// plain integer, and 16-bit scales are read as f32.
llvm::Expected<Format> findFormat(mlir::Type element, mlir::Type scale,
                                  int64_t blockSize);

/// Joins tensors of narrow floats, or of their bytes, whose blocks run along
/// the last axis. The tensor scale is 1 unless it is provided.
llvm::Expected<mlir::Value> assembleNarrow(Emitter &b, mlir::Value codes,
                                           mlir::Value scales,
                                           const Format &format,
                                           mlir::Value tensorScale = {});
/// The codes and the scales of a tensor, with these element types.
std::pair<mlir::Value, mlir::Value> disassembleNarrow(Emitter &b,
                                                      mlir::Value tensor,
                                                      mlir::Type element,
                                                      mlir::Type scale);

/// Whether any value in `root` is a narrow float, or holds them.
bool usesNarrowFloats(mlir::Operation *root);
/// Turns elementwise ops on tensors into linalg.
void convertElementwiseToLinalg(mlir::ModuleOp module);
/// Folds packing and sizes through views, and erases what an import left dead.
void cleanUpImport(mlir::ModuleOp module);

} // namespace mxq

#endif // MXQ_IMPORT_COMMON_IMPORTUTILS_H
