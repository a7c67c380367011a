//===- CheckEmitter.cpp - Emits an op's run-time checks -------------------===//

#include "mxq/Dialect/Transforms/CheckEmitter.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"
#include "mxq/Dialect/IR/MxqOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mxq;

/// The name that `op` had in the source. An elementwise op on tensors has
/// become a `linalg.generic` at the same location.
static StringRef getSourceName(Operation *op) {
  if (auto contract = dyn_cast<ContractOp>(op);
      contract && contract.getOffsets())
    return GroupedMatmulOp::getOperationName();
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic || generic.getBody()->getOperations().size() != 2)
    return op->getName().getStringRef();
  Operation &payload = generic.getBody()->front();
  return (payload.getLoc() == op->getLoc() ? &payload : op)
      ->getName()
      .getStringRef();
}

std::string mxq::describeOp(Operation *op) {
  std::string text = getSourceName(op).str();
  if (auto loc = op->getLoc()->findInstanceOf<FileLineColLoc>())
    text += llvm::formatv(" at {0}:{1}:{2}", loc.getFilename().getValue(),
                          loc.getLine(), loc.getColumn());
  else if (auto named = op->getLoc()->findInstanceOf<NameLoc>())
    text += " at " + named.getName().str();
  return text;
}

Value CheckEmitter::createAssert(Expr condition, const Twine &message,
                                 ArrayRef<Expr> values, Value guarded) {
  // A file's name must not be taken for a placeholder.
  std::string subject = llvm::join(llvm::split(describeOp(op), "{}"), "{ }");
  auto indices = llvm::map_to_vector(values, [&](Expr value) -> Value {
    return value.isLiteral() ? index(value)
                             : value.convertSigned(getIndexType());
  });
  return AssertOp::create(*this, Value(condition),
                          getStringAttr(subject + ": " + message), indices,
                          guarded)
      .getResult();
}

void CheckEmitter::require(Expr condition, const Twine &message,
                           ArrayRef<Expr> values) {
  if (matchPattern(Value(condition), m_One()))
    return;
  hasAsserts = true;
  if (isDetailed)
    createAssert(condition, message, values, Value());
  else
    check(condition, StringRef(message.str()).split(", got ").first);
}

void CheckEmitter::guard(OpOperand &operand, Expr condition,
                         const Twine &message, ArrayRef<Expr> values) {
  if (!matchPattern(Value(condition), m_One()))
    operand.set(createAssert(condition, message, values, operand.get()));
}
