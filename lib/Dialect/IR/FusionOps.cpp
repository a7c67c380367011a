//===- FusionOps.cpp - Ops that share a kernel ----------------------------===//

#include "mxq/Dialect/IR/MxqOps.h"

using namespace mlir;
using namespace mxq;

/// The body has its arguments, and no terminator yet.
void FusionOp::build(OpBuilder &, OperationState &state, ValueRange inputs,
                     ValueRange outputs) {
  state.addOperands(inputs);
  state.addOperands(outputs);
  state.addTypes(outputs.getTypes());
  state.getOrAddProperties<Properties>().operandSegmentSizes = {
      static_cast<int32_t>(inputs.size()),
      static_cast<int32_t>(outputs.size())};
  Block &body = state.addRegion()->emplaceBlock();
  for (Value operand : state.operands)
    body.addArgument(operand.getType(), operand.getLoc());
}

static LogicalResult verifyTypesMatch(Operation *op, StringRef subject,
                                      TypeRange actual, TypeRange expected) {
  if (llvm::equal(actual, expected))
    return success();
  return op->emitOpError() << subject << " have types (" << actual
                           << "), expected (" << expected << ")";
}

LogicalResult FusionOp::verify() {
  if (failed(verifyTypesMatch(*this, "block arguments",
                              getBody()->getArgumentTypes(),
                              getOperandTypes())))
    return failure();
  return verifyTypesMatch(*this, "results", getResultTypes(),
                          getOutputs().getTypes());
}

/// The implicit terminator.
void mxq::YieldOp::build(OpBuilder &, OperationState &) {}

LogicalResult mxq::YieldOp::verify() {
  return verifyTypesMatch(*this, "operands", getOperandTypes(),
                          (*this)->getParentOp()->getResultTypes());
}
