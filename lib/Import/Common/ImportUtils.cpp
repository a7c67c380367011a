//===- ImportUtils.cpp - What the importers share -------------------------===//

#include "mxq/Import/Common/ImportUtils.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mxq/Codegen/Common/Codec.h"
#include "mxq/Codegen/Common/Tensors.h"
#include "mxq/Dialect/Transforms/Constants.h"
#include "mxq/Support/Error.h"

using namespace mlir;
using namespace mxq;
using llvm::Expected;

Expected<Format> mxq::findFormat(Type element, Type scale, int64_t blockSize) {
  std::optional<Encoding> code = toEncoding(element);
  if (!code && !element.isSignlessInteger(8))
    return makeError("no format has elements of {0}", element);
  std::string elementName = code ? code->str() : "i8";
  if (isa<Float8E8M0FNUType>(scale))
    return Format::parse(
        llvm::formatv("{0}, e8m0, {1}", elementName, blockSize).str());
  // Taking the signs out of the scales could not negate -128.
  if (isa<Float8E4M3FNType>(scale) && code)
    return Format::parse(
        llvm::formatv("{0}, ue4m3, {1}, f32", elementName, blockSize).str());
  if (isComputeFloat(scale))
    return Format::parse(
        llvm::formatv("{0}, f32, {1}", elementName, blockSize).str());
  return makeError("no format has scales of {0} for elements of {1}", scale,
                   element);
}

static Value toStorage(Emitter &b, Value tensor) {
  if (isNarrow(tensor.getType()))
    return PackCodesOp::create(b, getPackedType(tensor.getType()), tensor);
  if (!isa<BFloat16Type, Float16Type>(getElementTypeOrSelf(tensor)))
    return tensor;
  return createGeneric(
      b, tensor, b.getMultiDimIdentityMap(getRank(tensor)),
      createEmpty(b, b.getSizes(tensor), b.getF32Type()), 0,
      [](ArrayRef<Expr>, const Exprs &in) { return widenFloat(in[0]); });
}

/// The source's E4M3 scales have a sign, and a format's have none.
static void moveSignsToCodes(Emitter &b, Value &codes, Value &scales,
                             const Format &format) {
  constexpr int kSign = 0x80;
  std::optional<Array> known = evaluateConstant(scales);
  if (known &&
      llvm::all_of(known->bytes(), [](uint8_t code) { return code < kSign; }))
    return;
  // Three bytes hold a whole number of codes of any width.
  int signs = 0;
  for (int end = format.element.bits(); end <= 24; end += format.element.bits())
    signs |= 1 << (end - 1);
  auto makeLike = [&](Value bytes) {
    return createEmpty(b, b.getSizes(bytes), b.getI8Type());
  };
  codes = generateTensor(b, makeLike(codes), [&](ArrayRef<Expr> byte) {
    // Only `mxq.assemble`, later, checks that the scales cover the codes.
    Exprs block = replaceLast(byte, byte.back() / format.codeBytesPerBlock());
    Expr scale = b.emitIfElse(
        b.product(b.getSizes(scales)) > 0,
        [&] { return extractOrZero(b, scales, block); },
        [&] { return Expr(0).as(b, b.getI8Type()); });
    Expr shift = 8 % format.element.bits() ? byte.back() % 3 * 8 : b.index(0);
    return extractElement(b, codes, byte) ^
           select(scale < 0, (b.index(signs) >> shift).convert(b.getI8Type()),
                  0);
  });
  scales = generateTensor(b, makeLike(scales), [&](ArrayRef<Expr> block) {
    return extractElement(b, scales, block) & (kSign - 1);
  });
}

Expected<Value> mxq::assembleNarrow(Emitter &b, Value codes, Value scales,
                                    const Format &format, Value tensorScale) {
  TensorSpec spec{format, Shape(getLogicalShape(codes.getType()))};
  if (llvm::Error error = spec.verify())
    return error;
  SmallVector<ArrayType, 3> types = spec.getPartTypes();
  if (llvm::Error error =
          expectShape("the tensor of scales", getLogicalShape(scales.getType()),
                      types[1].shape))
    return error;

  SmallVector<Value> sizes;
  for (auto [size, known] : llvm::zip_equal(b.getSizes(codes), spec.shape))
    if (known == kDynamic)
      sizes.push_back(size);
  SmallVector<Value> parts = {toStorage(b, codes), toStorage(b, scales)};
  if (format.hasTensorScale()) {
    moveSignsToCodes(b, parts[0], parts[1], format);
    parts.push_back(
        tensorScale
            ? tensorScale
            : arith::ConstantOp::create(
                  b, DenseElementsAttr::get(
                         RankedTensorType::get({}, b.getF32Type()), 1.0F)));
  }
  for (auto [part, type] : llvm::zip_equal(parts, types))
    part = castToShape(b, part, type.shape);
  return AssembleOp::create(b, ScaledTensorType::get(b.getContext(), spec),
                            parts, sizes)
      .getResult();
}

std::pair<Value, Value> mxq::disassembleNarrow(Emitter &b, Value tensor,
                                               Type element, Type scale) {
  auto type = cast<ScaledTensorType>(tensor.getType());
  ValueRange parts =
      DisassembleOp::create(b, type.getPartTypes(), tensor).getParts();
  auto unpack = [&](Value bytes, ShapeRef shape, Type narrow) -> Value {
    if (!isNarrow(narrow))
      return bytes;
    return UnpackCodesOp::create(b, RankedTensorType::get(shape, narrow),
                                 bytes);
  };
  return {unpack(parts[0], type.getShape(), element),
          unpack(parts[1], getLogicalShape(parts[1].getType()), scale)};
}

bool mxq::usesNarrowFloats(Operation *root) {
  auto holdsNarrow = [](Operation *op) {
    auto function = dyn_cast<FunctionOpInterface>(op);
    return llvm::any_of(op->getResultTypes(), isNarrow) ||
           llvm::any_of(op->getOperandTypes(), isNarrow) ||
           (function && (llvm::any_of(function.getArgumentTypes(), isNarrow) ||
                         llvm::any_of(function.getResultTypes(), isNarrow)));
  };
  return root
      ->walk([&](Operation *op) {
        return holdsNarrow(op) ? WalkResult::interrupt()
                               : WalkResult::advance();
      })
      .wasInterrupted();
}

void mxq::convertElementwiseToLinalg(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  ConversionTarget target(*module.getContext());
  // The pattern would take a choice between two tensors for one of equal
  // shapes.
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !OpTrait::hasElementwiseMappableTraits(op) ||
           !llvm::all_of(op->getOperandTypes(),
                         llvm::IsaPred<RankedTensorType>);
  });
  (void)applyPartialConversion(module, target, std::move(patterns));
}

void mxq::cleanUpImport(ModuleOp module) {
  MLIRContext *context = module.getContext();
  RewritePatternSet patterns(context);
  PackCodesOp::getCanonicalizationPatterns(patterns, context);
  DimOp::getCanonicalizationPatterns(patterns, context);
  tensor::CastOp::getCanonicalizationPatterns(patterns, context);
  tensor::CollapseShapeOp::getCanonicalizationPatterns(patterns, context);
  tensor::DimOp::getCanonicalizationPatterns(patterns, context);
  tensor::ExpandShapeOp::getCanonicalizationPatterns(patterns, context);
  linalg::GenericOp::getCanonicalizationPatterns(patterns, context);
  linalg::populateEraseUnusedOperandsAndResultsPatterns(patterns);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  GreedyRewriteConfig config;
  config.setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  (void)applyPatternsGreedily(module, std::move(patterns), config);
}
