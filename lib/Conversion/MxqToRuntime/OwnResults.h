//===- OwnResults.h - An allocation for each result -------------*- C++ -*-===//

#ifndef MXQ_LIB_CONVERSION_MXQTORUNTIME_OWNRESULTS_H
#define MXQ_LIB_CONVERSION_MXQTORUNTIME_OWNRESULTS_H

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mxq {

/// Returns the allocation in the same block that `result` covers entirely, or
/// null.
mlir::memref::AllocOp findAllocation(mlir::OpOperand &result);

} // namespace mxq

#endif // MXQ_LIB_CONVERSION_MXQTORUNTIME_OWNRESULTS_H
