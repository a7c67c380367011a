//===- Exporter.h - One upstream dialect's block-scaled ops -----*- C++ -*-===//

#ifndef MXQ_LIB_CONVERSION_MXQTOUPSTREAM_EXPORTER_H
#define MXQ_LIB_CONVERSION_MXQTOUPSTREAM_EXPORTER_H

#include "mxq/Builder/Emitter.h"
#include "mxq/Dialect/IR/MxqOps.h"

namespace mxq {

/// A value is its elements, its scales and any tensor scale, or plain floats.
class Exporter {
public:
  virtual ~Exporter() = default;

  /// Whether blocks are a dimension of the elements.
  virtual bool splitsBlocks() const = 0;
  /// Fails if the dialect cannot express the format or the op.
  virtual llvm::Error verify(const Format &format) const = 0;
  virtual llvm::Error verify(mlir::Operation *op) const = 0;

  virtual llvm::SmallVector<mlir::Value>
  emitQuantize(Emitter &b, const Format &format, mlir::Value input,
               mlir::TypeRange results) const = 0;
  virtual mlir::Value emitDequantize(Emitter &b, mlir::ValueRange input,
                                     mlir::RankedTensorType result) const = 0;
  /// `acc` may be null.
  virtual mlir::Value emitMatmul(Emitter &b, mlir::ValueRange lhs,
                                 mlir::ValueRange rhs, mlir::Value acc,
                                 mlir::RankedTensorType result) const = 0;
};

std::unique_ptr<Exporter> createLinalgExporter();
std::unique_ptr<Exporter> createTosaExporter();

} // namespace mxq

#endif // MXQ_LIB_CONVERSION_MXQTOUPSTREAM_EXPORTER_H
