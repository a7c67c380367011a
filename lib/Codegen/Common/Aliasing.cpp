//===- Aliasing.cpp - Conservative alias tests on buffers -----------------===//

#include "mxq/Codegen/Common/Aliasing.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Utils/MemRefUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mxq;

Value mxq::getRootBuffer(Value value) {
  auto buffer = dyn_cast<MemrefValue>(value);
  return buffer ? memref::skipViewLikeOps(buffer) : value;
}

/// `root`, and every buffer that a view, a select, a call or control flow could
/// pass on to it.
static SetVector<Value> findOrigins(Value root) {
  SetVector<Value> origins(llvm::from_range, ValueRange(root));
  auto addOperands = [&](Operation *op) {
    for (Value operand : op->getOperands())
      if (isa<BaseMemRefType>(operand.getType()))
        origins.insert(operand);
  };
  for (size_t i = 0; i < origins.size(); ++i) {
    auto argument = dyn_cast<BlockArgument>(origins[i]);
    Operation *op = argument ? argument.getOwner()->getParentOp()
                             : origins[i].getDefiningOp();
    if (isa<FunctionOpInterface>(op) && argument.getOwner()->isEntryBlock())
      continue;
    addOperands(op);
    for (Region &region : op->getRegions())
      for (Block &block : region)
        addOperands(block.getTerminator());
  }
  return origins;
}

/// Whether `buffer` is allocated while `other` already exists.
static bool isAllocatedAfter(Value buffer, Value other) {
  auto alloc = buffer.getDefiningOp<memref::AllocOp>();
  return alloc && DominanceInfo().properlyDominates(other, alloc);
}

static bool mayAlias(Value a, Value b) {
  if (!isa<BaseMemRefType>(a.getType()) || !isa<BaseMemRefType>(b.getType()))
    return false;
  a = getRootBuffer(a);
  b = getRootBuffer(b);
  if (isAllocatedAfter(a, b) || isAllocatedAfter(b, a))
    return false;
  SetVector<Value> origins = findOrigins(a);
  return llvm::any_of(findOrigins(b),
                      [&](Value origin) { return origins.contains(origin); });
}

bool mxq::mayOverwrite(Value output, ValueRange inputs) {
  return llvm::any_of(inputs,
                      [&](Value input) { return mayAlias(input, output); });
}
