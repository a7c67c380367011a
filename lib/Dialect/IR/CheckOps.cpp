//===- CheckOps.cpp - Run-time checks -------------------------------------===//

#include "mlir/IR/Matchers.h"
#include "mxq/Dialect/IR/MxqOps.h"
#include "mxq/Runtime/Call.h"

using namespace mlir;
using namespace mxq;

LogicalResult AssertOp::verify() {
  size_t placeholderCount = getMessage().count("{}");
  if (getValues().size() != placeholderCount ||
      placeholderCount > runtime::kMaxMessageValues)
    return emitOpError("has ")
           << getValues().size() << " values for " << placeholderCount
           << " placeholders, expected one each and at most "
           << runtime::kMaxMessageValues;
  return success();
}

LogicalResult AssertOp::inferReturnTypes(MLIRContext *, std::optional<Location>,
                                         ValueRange operands,
                                         DictionaryAttr attributes,
                                         OpaqueProperties properties,
                                         RegionRange regions,
                                         SmallVectorImpl<Type> &types) {
  if (Value guarded =
          Adaptor(operands, attributes, properties, regions).getGuarded())
    types.push_back(guarded.getType());
  return success();
}

void AssertOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (!getGuarded())
    effects.emplace_back(MemoryEffects::Write::get());
}

LogicalResult AssertOp::canonicalize(AssertOp op, PatternRewriter &rewriter) {
  if (!matchPattern(op.getCondition(), m_One()))
    return rewriter.notifyMatchFailure(op, "the condition may be false");
  rewriter.replaceOp(op, op->getOperands().take_back(op->getNumResults()));
  return success();
}
