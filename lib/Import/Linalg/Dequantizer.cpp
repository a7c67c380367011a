//===- Dequantizer.cpp - Imports codes times their scales -----------------===//

#include "Elementwise.h"
#include "mxq/Codegen/Common/Tensors.h"
#include "mxq/Import/Common/ImportUtils.h"
#include "mxq/Import/Linalg/Importers.h"
#include "mxq/Support/Error.h"

using namespace mlir;
using namespace mxq;
using namespace mxq::importer;
using llvm::Error;
using llvm::Expected;

/// Makes `value`, in the body of `op`, the element of a new input.
static void replaceWithInput(linalg::GenericOp op, Value value, Value input) {
  unsigned inputIndex = op.getNumDpsInputs();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.insert(maps.begin() + inputIndex, maps.back());
  op.getInputsMutable().append(input);
  op.setIndexingMapsAttr(Builder(op).getAffineMapArrayAttr(maps));
  value.replaceAllUsesWith(op.getBody()->insertArgument(
      inputIndex, value.getType(), value.getLoc()));
}

/// Whether the factors are `q`, `s` and one `t` for all. The codes are an
/// operand of their product, so it is `q * (s * t)`.
static bool hasTensorScale(const LoopNest &nest, Value product,
                           const Factors &factors) {
  return factors.size() == 3 && product.getType().isF32() &&
         isa<Float8E4M3FNType>(factors[1].element) &&
         factors[2].element.isF32() && nest.flatten(factors[2].index).empty();
}

static Error importProduct(linalg::LinalgOp op, Value product) {
  Tracer tracer(op, /*mayFuse=*/true);
  LoopNest &nest = tracer.nest;
  Expected<Factors> factors =
      tracer.factorizeOperands(tracer.getRootScalar(product));
  if (!factors)
    return factors.takeError();
  llvm::sort(*factors, [&](const Access &x, const Access &y) {
    return nest.flatten(x.index).size() > nest.flatten(y.index).size();
  });
  ScaledCodes source{(*factors)[0], (*factors)[1]};
  if (hasAllLoops(nest, source.scales))
    return makeError("each code has a scale of its own");
  // One scale for all is an ordinary elementwise op, such as on scales.
  if (source.scales.index.empty())
    return Error::success();
  if (factors->size() > 2 && !hasTensorScale(nest, product, *factors))
    return makeError("it is neither q * s nor q * (s * t)");

  auto narrowing = product.hasOneUse()
                       ? dyn_cast<arith::TruncFOp>(*product.user_begin())
                       : nullptr;
  if (narrowing && product.getType().isF32() &&
      !isNarrow(narrowing.getType()) && !narrowing.getRoundingmode())
    product = narrowing;
  Type element = product.getType();
  if (!isComputeFloat(element))
    return makeError("its result type is {0}, expected f32, bf16 or f16",
                     element);
  auto generic = dyn_cast<linalg::GenericOp>(*op);
  if (product != getYielded(op) && !generic)
    return makeError("it is part of a named op");

  Emitter b(op);
  Value tensorScale;
  if (factors->size() == 3) {
    const Access &provided = factors->back();
    tensorScale = isa<TensorType>(provided.tensor.getType())
                      ? nest.emitReshape(b, provided, {})
                      : tensor::FromElementsOp::create(
                            b, RankedTensorType::get({}, provided.element),
                            provided.tensor);
  }
  Blocking blocking(nest, source.codes, source.scales);
  Expected<Value> tensor = source.assemble(
      b, nest, blocking.rows, blocking.getReductionFactors(), tensorScale);
  if (!tensor)
    return tensor.takeError();
  Value floats = DequantizeOp::create(
      b, RankedTensorType::get(getLogicalShape(tensor->getType()), element),
      *tensor);
  Value result = emitReshapeLike(
      b, nest,
      {floats, blocking.getIndex(blocking.getReductionFactors()), element},
      getOutput(op, nest));
  if (product == getYielded(op))
    op->getResult(0).replaceAllUsesWith(result);
  else
    replaceWithInput(generic, product, result);
  return Error::success();
}

Error importer::importDequantizer(linalg::LinalgOp op) {
  if (!isElementwise(op))
    return Error::success();
  for (Operation &bodyOp : *op.getBlock()) {
    if (!isa<arith::MulFOp, arith::ScalingExtFOp>(bodyOp))
      continue;
    // The first product that has a code for each result is the one to take.
    Tracer tracer(op, /*mayFuse=*/false);
    auto isElements = [&](Value operand) {
      std::optional<Factors> factors =
          expectedToOptional(tracer.factorize(tracer.getRootScalar(operand)));
      return factors && factors->size() == 1 && isCode(factors->front()) &&
             hasAllLoops(tracer.nest, factors->front());
    };
    if (llvm::any_of(bodyOp.getOperands(), isElements))
      return importProduct(op, bodyOp.getResult(0));
  }
  return Error::success();
}
