//===- ScaledDot.h - Reads XLA's scaled dot products ------------*- C++ -*-===//

#ifndef MXQ_LIB_IMPORT_STABLEHLO_SCALEDDOT_H
#define MXQ_LIB_IMPORT_STABLEHLO_SCALEDDOT_H

#include "mlir/IR/Operation.h"
#include "llvm/Support/Error.h"

namespace mxq::xla {

/// An op that is not registered keeps its properties as a dictionary.
template <typename Attr>
Attr getProperty(mlir::Operation *op, llvm::StringRef name) {
  auto properties = llvm::dyn_cast_if_present<mlir::DictionaryAttr>(
      op->getPropertiesAsAttribute());
  mlir::Attribute attr = properties ? properties.get(name) : mlir::Attribute();
  return llvm::dyn_cast_if_present<Attr>(attr ? attr : op->getAttr(name));
}

struct DotOperand {
  mlir::Value data;
  /// Null for an operand that is not scaled. They may be padded.
  mlir::Value scales;
  llvm::SmallVector<int64_t> contracting;
  llvm::SmallVector<int64_t> batch;
  /// How many elements share a scale in each dimension, or 0 for all of them.
  llvm::SmallVector<int64_t> blockShape;
  /// The shape of `scales` without their padding.
  llvm::SmallVector<int64_t> scalesShape;
};

struct ScaledDot {
  DotOperand operands[2];
  /// In which the source multiplies each element by its scale.
  mlir::Type scaling;
  /// A tensor of rank 0 that multiplies the result, or null.
  mlir::Value globalScale;
};

/// For a `stablehlo.composite` named `xla.scaled_dot`.
llvm::Expected<ScaledDot> readComposite(mlir::Operation *op);
/// For a `stablehlo.custom_call` of `__op$block_scaled_dot`.
llvm::Expected<ScaledDot> readCustomCall(mlir::Operation *op);

} // namespace mxq::xla

#endif // MXQ_LIB_IMPORT_STABLEHLO_SCALEDDOT_H
