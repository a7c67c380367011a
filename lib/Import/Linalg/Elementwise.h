//===- Elementwise.h - What quantizers and dequantizers share ---*- C++ -*-===//

#ifndef MXQ_LIB_IMPORT_LINALG_ELEMENTWISE_H
#define MXQ_LIB_IMPORT_LINALG_ELEMENTWISE_H

#include "Tracer.h"
#include "mxq/Codegen/Common/Tensors.h"
#include "mxq/Dialect/IR/MxqDialect.h"

namespace mxq::importer {

/// The dimensions of an `!mxq.tensor` for elements that have these scales.
struct Blocking {
  Blocking(const LoopNest &nest, const Access &elements, const Access &scales) {
    IndexFactors scaled = nest.flatten(scales.index);
    for (const IndexFactors &coordinate : elements.index)
      if (IndexFactors indexFactors =
              intersectFactors(nest.resolve(coordinate), scaled);
          !indexFactors.empty())
        rows.push_back(indexFactors);
    within = subtractFactors(nest.flatten(elements.index), scaled);
    // Kernels are fastest on long rows.
    if (!rows.empty())
      blocks = rows.pop_back_val();
  }

  IndexFactors getReductionFactors() const {
    return llvm::to_vector<4>(
        llvm::concat<const IndexFactorId>(blocks, within));
  }
  Index getIndex(const IndexFactors &last) const {
    Index index = rows;
    index.push_back(last);
    return index;
  }

  Index rows;
  IndexFactors blocks;
  IndexFactors within;
};

inline bool isElementwise(mlir::linalg::LinalgOp op) {
  return op.getNumDpsInits() == 1 && op.getNumReductionLoops() == 0 &&
         !llvm::is_contained(op.getStaticLoopRanges(), 0) &&
         op.getMatchingIndexingMap(op.getDpsInitOperand(0)).isPermutation();
}

inline mlir::Value getYielded(mlir::linalg::LinalgOp op) {
  return op.getBlock()->getTerminator()->getOperand(0);
}

inline Access getOutput(mlir::linalg::LinalgOp op, LoopNest &nest) {
  return {op->getResult(0),
          *nest.apply(op.getMatchingIndexingMap(op.getDpsInitOperand(0)),
                      nest.getRoot()),
          getYielded(op).getType()};
}

/// A tensor that can replace that of `old`.
inline mlir::Value emitReshapeLike(Emitter &b, const LoopNest &nest,
                                   const Access &value, const Access &old) {
  return castToShape(b, nest.emitReshape(b, value, old.index),
                     getLogicalShape(old.tensor.getType()));
}

inline bool hasAllLoops(const LoopNest &nest, const Access &access) {
  return subtractFactors(nest.flatten(nest.getRoot()),
                         nest.flatten(access.index))
      .empty();
}

} // namespace mxq::importer

#endif // MXQ_LIB_IMPORT_LINALG_ELEMENTWISE_H
