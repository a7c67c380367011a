//===- StablehloToMxq.cpp - Imports JAX's scaled dot products -------------===//

#include "ScaledDot.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "mxq/Codegen/Common/Tensors.h"
#include "mxq/Import/Common/ImportUtils.h"
#include "mxq/Import/Linalg/Importers.h"
#include "mxq/Import/Passes.h"
#include "mxq/Support/Error.h"

namespace mxq {
#define GEN_PASS_DEF_CONVERTSTABLEHLOTOMXQPASS
#include "mxq/Import/Passes.h.inc"
} // namespace mxq

using namespace mlir;
using namespace mxq;
using namespace mxq::xla;
using llvm::Error;
using llvm::Expected;

static bool isNamed(Operation *op, StringRef opName, StringRef property,
                    StringRef value) {
  if (op->getName().getStringRef() != opName)
    return false;
  auto name = getProperty<StringAttr>(op, property);
  return name && name == value;
}

/// JAX makes the scale of an unscaled operand from these three ops.
static DenseElementsAttr foldConstantOp(Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (name == "stablehlo.constant" && op->getNumResults() == 1)
    return getProperty<DenseElementsAttr>(op, "value");
  SplatElementsAttr splat;
  if ((name != "stablehlo.broadcast_in_dim" && name != "stablehlo.convert") ||
      op->getNumOperands() != 1 || op->getNumResults() != 1 ||
      !matchPattern(op->getOperand(0), m_Constant(&splat)))
    return nullptr;
  auto type = dyn_cast<RankedTensorType>(op->getResultTypes().front());
  auto element = dyn_cast<FloatType>(getElementTypeOrSelf(op->getResult(0)));
  if (!type || !type.hasStaticShape() || !element ||
      !isa<FloatType>(splat.getElementType()))
    return nullptr;
  auto value = splat.getSplatValue<APFloat>();
  bool losesInfo = false;
  value.convert(element.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                &losesInfo);
  return losesInfo ? nullptr : DenseElementsAttr::get(type, value);
}

static void foldConstant(Operation *op) {
  DenseElementsAttr value = foldConstantOp(op);
  if (value && value.getType() == op->getResultTypes().front())
    IRRewriter(op).replaceOpWithNewOp<arith::ConstantOp>(op, value);
}

/// Drops scales that are all 1, and the padding of the others.
static void trimScales(Emitter &b, DotOperand &operand, Type scaling) {
  Type element = getElementTypeOrSelf(operand.data);
  if (!operand.scales ||
      (element == scaling && matchPattern(operand.scales, m_OneFloat()))) {
    operand.scales = nullptr;
    return;
  }
  if (ShapeRef(operand.scalesShape) ==
      getLogicalShape(operand.scales.getType()))
    return;
  SmallVector<OpFoldResult> sizes;
  for (auto [count, size] :
       llvm::zip_equal(operand.scalesShape, b.getSizes(operand.data)))
    sizes.push_back(
        getAsOpFoldResult(count == kDynamic ? size : b.index(count)));
  SmallVector<OpFoldResult> zeros(sizes.size(), b.getIndexAttr(0));
  SmallVector<OpFoldResult> ones(sizes.size(), b.getIndexAttr(1));
  operand.scales = b.createOrFold<tensor::ExtractSliceOp>(operand.scales, zeros,
                                                          sizes, ones);
}

static AffineMap getScaleMap(const DotOperand &operand, AffineMap dataMap) {
  SmallVector<AffineExpr> results;
  for (auto [expr, block] :
       llvm::zip_equal(dataMap.getResults(), operand.blockShape))
    results.push_back(block ? expr.floorDiv(block)
                            : getAffineConstantExpr(0, dataMap.getContext()));
  return AffineMap::get(dataMap.getNumDims(), 0, results, dataMap.getContext());
}

/// Whether a matmul can apply the scales itself, with the source's result.
static bool isReadDirectly(const DotOperand &operand, Type scaling) {
  Type element = getElementTypeOrSelf(operand.data);
  Type scale = getElementTypeOrSelf(operand.scales);
  bool isPowerOfTwo = isa<Float8E8M0FNUType>(scale);
  if (operand.contracting.size() != 1 || scaling.isF16() ||
      (scaling.isBF16() &&
       (!isNarrow(scale) ||
        (!isNarrow(element) && !(isPowerOfTwo && element.isBF16())))))
    return false;
  SmallVector<int64_t> block = operand.blockShape;
  int64_t size = std::exchange(block[operand.contracting.front()], 1);
  return size == 0 ||
         (llvm::all_of(block, [](int64_t each) { return each == 1; }) &&
          !errorToBool(findFormat(element, scale, size).takeError()));
}

static Expr convertFloat(Expr value, Type to) {
  return value.convert(value.emitter().getF32Type()).convert(to);
}

static Value applyScales(Emitter &b, const DotOperand &operand, Type scaling) {
  AffineMap identity = b.getMultiDimIdentityMap(getRank(operand.data));
  return createGeneric(b, {operand.data, operand.scales},
                       {identity, getScaleMap(operand, identity)},
                       createEmpty(b, b.getSizes(operand.data), scaling), 0,
                       [&](ArrayRef<Expr>, const Exprs &in) {
                         return convertFloat(in[0], scaling) *
                                convertFloat(in[1], scaling);
                       });
}

/// The dot as a `linalg.generic`. Its loops are the batch, the other dimensions
/// of each operand, and those that contract.
static Value createContraction(Emitter &b, const ScaledDot &dot) {
  size_t batch = dot.operands[0].batch.size();
  size_t contractingCount = dot.operands[0].contracting.size();
  size_t loops = getRank(dot.operands[0].data) + getRank(dot.operands[1].data) -
                 batch - contractingCount;
  Exprs sizes(batch, 0);
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  for (const DotOperand &operand : dot.operands) {
    SmallVector<unsigned> dims;
    for (auto [dim, size] : llvm::enumerate(b.getSizes(operand.data))) {
      size_t batchIndex =
          llvm::find(operand.batch, dim) - operand.batch.begin();
      size_t contractingIndex =
          llvm::find(operand.contracting, dim) - operand.contracting.begin();
      dims.push_back(batchIndex < batch ? batchIndex
                     : contractingIndex < contractingCount
                         ? loops - contractingCount + contractingIndex
                         : sizes.size());
      if (contractingIndex == contractingCount)
        (batchIndex < batch ? sizes[batchIndex] : sizes.emplace_back(0)) = size;
    }
    maps.push_back(
        AffineMap::getMultiDimMapWithTargets(loops, dims, b.getContext()));
    if (!operand.scales) {
      inputs.push_back(operand.data);
    } else if (isReadDirectly(operand, dot.scaling)) {
      inputs.append({operand.data, operand.scales});
      maps.push_back(getScaleMap(operand, maps.back()));
    } else {
      inputs.push_back(applyScales(b, operand, dot.scaling));
    }
  }
  Value zeros = fillWithZeros(b, createEmpty(b, sizes, b.getF32Type()));
  return createGeneric(
      b, inputs, maps, zeros, static_cast<int64_t>(contractingCount),
      [&](ArrayRef<Expr>, const Exprs &in) {
        Expr term = in.front().convert(b.getF32Type());
        for (Expr factor : ArrayRef(in).drop_front().drop_back())
          term = term * factor.convert(b.getF32Type());
        return in.back() + term;
      });
}

static LogicalResult replaceScaledDot(Operation *op, bool isComposite) {
  Expected<ScaledDot> dot =
      isComposite ? readComposite(op) : readCustomCall(op);
  if (!dot)
    return report(op, dot.takeError());
  Emitter b(op);
  for (DotOperand &operand : dot->operands)
    trimScales(b, operand, dot->scaling);
  Value product = createContraction(b, *dot);
  auto contraction = product.getDefiningOp<linalg::LinalgOp>();
  auto type = cast<RankedTensorType>(op->getResultTypes().front());
  if (failed(verify(contraction)) ||
      failed(report(op, expectShape("the result", type.getShape(),
                                    getLogicalShape(product.getType())))))
    return failure();
  Type element = type.getElementType();
  SmallVector<Value> inputs = {product};
  SmallVector<AffineMap> maps = {b.getMultiDimIdentityMap(type.getRank())};
  if (dot->globalScale) {
    inputs.push_back(dot->globalScale);
    maps.push_back(AffineMap::get(type.getRank(), 0, b.getContext()));
  }
  // The scale comes first, since the product alone may overflow an f16.
  auto scaleAndRound = [&](ArrayRef<Expr>, const Exprs &in) {
    return (dot->globalScale ? in[0] * in[1].convert(b.getF32Type()) : in[0])
        .convert(element);
  };
  if (dot->globalScale || !element.isF32())
    product = createGeneric(b, inputs, maps,
                            createEmpty(b, b.getSizes(product), element), 0,
                            scaleAndRound);
  op->getResult(0).replaceAllUsesWith(castToShape(b, product, type.getShape()));
  if (Error error = importer::importContraction(
          contraction, /*fuseDequantize=*/false, /*needsCodes=*/false))
    emitRemark(op->getLoc())
        << "not imported as a matmul: " << llvm::toString(std::move(error));
  op->erase();
  return success();
}

namespace {
struct ConvertStablehloToMxqPass
    : mxq::impl::ConvertStablehloToMxqPassBase<ConvertStablehloToMxqPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTable symbols(module);
    SetVector<Operation *> decompositions;
    bool hasChanged = false;
    module.walk(foldConstant);
    WalkResult walk = module.walk([&](Operation *op) {
      bool isComposite =
          isNamed(op, "stablehlo.composite", "name", "xla.scaled_dot");
      if (!isComposite && !isNamed(op, "stablehlo.custom_call",
                                   "call_target_name", "__op$block_scaled_dot"))
        return WalkResult::advance();
      if (auto callee = getProperty<FlatSymbolRefAttr>(op, "decomposition"))
        decompositions.insert(symbols.lookup(callee.getAttr()));
      hasChanged = true;
      return WalkResult(replaceScaledDot(op, isComposite));
    });
    if (walk.wasInterrupted())
      return signalPassFailure();
    if (!hasChanged)
      return;
    // Their bodies are StableHLO, which nothing here could lower.
    module.walk([&](func::CallOp call) {
      decompositions.remove(symbols.lookup(call.getCallee()));
    });
    for (Operation *op : decompositions)
      if (auto function = dyn_cast_if_present<func::FuncOp>(op);
          function && function.isPrivate())
        function.erase();
    cleanUpImport(module);
  }
};
} // namespace
