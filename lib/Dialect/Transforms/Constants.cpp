//===- Constants.cpp - Constants as host arrays ---------------------------===//

#include "mxq/Dialect/Transforms/Constants.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "mxq/Dialect/IR/MxqOps.h"

using namespace mlir;
using namespace mxq;

static std::optional<Array> readElements(ElementsAttr attr,
                                         const ArrayType &type) {
  ArrayRef<char> data;
  if (auto dense = dyn_cast<DenseElementsAttr>(attr))
    data = dense.getRawData();
  else if (auto resource = dyn_cast<DenseResourceElementsAttr>(attr))
    data = resource.getData();

  Array array = Array::borrow(type, data.data());
  if (data.size() == array.bytes().size())
    return array;
  if (!isa<SplatElementsAttr>(attr))
    return std::nullopt;
  std::optional<Array> filled = expectedToOptional(Array::allocate(array));
  for (int64_t i = 0, count = array.size(); filled && i < count; ++i)
    llvm::copy(data, filled->as<char>() + i * data.size());
  return filled;
}

/// Copies `count` codes in each row, between fields of those widths.
static void copyCodes(const Array &input, int64_t inputBits,
                      const Array &output, int64_t outputBits, int64_t count) {
  llvm::fill(output.bytes(), 0);
  unsigned mask = (1U << std::min(inputBits, outputBits)) - 1;
  for (int64_t row = 0,
               rows = countElements(ShapeRef(output.shape).drop_back());
       row < rows; ++row) {
    const uint8_t *source = input.as<uint8_t>() + row * input.shape.back();
    uint8_t *target = output.as<uint8_t>() + row * output.shape.back();
    for (int64_t in = 0, out = 0; in < count * inputBits;
         in += inputBits, out += outputBits) {
      unsigned window = source[in / 8] | source[(in + inputBits - 1) / 8] << 8;
      window = ((window >> in % 8) & mask) << out % 8;
      target[out / 8] |= window & 0xFF;
      target[(out + outputBits - 1) / 8] |= window >> 8;
    }
  }
}

static void transposeArray(const Array &input, const Array &output,
                           ArrayRef<int64_t> permutation) {
  int64_t width = getByteWidth(output.dtype);
  SmallVector<int64_t> strides =
      applyPermutation(computeStrides(input.shape), permutation);
  for (int64_t i = 0, count = output.size(); i < count; ++i) {
    int64_t source = 0;
    int64_t rest = i;
    for (auto [size, stride] :
         llvm::reverse(llvm::zip_equal(output.shape, strides))) {
      source += rest % size * stride;
      rest /= size;
    }
    std::copy_n(input.as<char>() + source * width, width,
                output.as<char>() + i * width);
  }
}

using Evaluator = std::function<void(const Array &source, const Array &result)>;

/// Empty unless `op` only rearranges the bits of its first operand.
static Evaluator getEvaluator(Operation *op) {
  if (auto transposeOp = dyn_cast<linalg::TransposeOp>(op))
    return [permutation = transposeOp.getPermutation()](const Array &source,
                                                        const Array &result) {
      transposeArray(source, result, permutation);
    };
  if (auto pack = dyn_cast<PackCodesOp>(op))
    return [bits = pack.getInput().getType().getElementTypeBitWidth()](
               const Array &source, const Array &result) {
      copyCodes(source, 8, result, bits, source.shape.back());
    };
  if (auto unpack = dyn_cast<UnpackCodesOp>(op))
    return [bits = unpack.getType().getElementTypeBitWidth()](
               const Array &source, const Array &result) {
      copyCodes(source, bits, result, 8, result.shape.back());
    };
  return nullptr;
}

std::optional<Array> mxq::evaluateConstant(Value value) {
  auto tensor = dyn_cast<RankedTensorType>(value.getType());
  if (!tensor || !tensor.hasStaticShape())
    return std::nullopt;
  std::optional<DType> dtype =
      isNarrow(tensor) ? DType::I8 : toDType(tensor.getElementType());
  if (!dtype || dtype == DType::Bool)
    return std::nullopt;
  ArrayType type{*dtype, Shape(tensor.getShape())};
  if (ElementsAttr attr; matchPattern(value, m_Constant(&attr)))
    return readElements(attr, type);

  Operation *op = value.getDefiningOp();
  if (!op)
    return std::nullopt;
  bool isView =
      isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp, arith::BitcastOp>(op);
  Evaluator evaluate = getEvaluator(op);
  if (!isView && !evaluate)
    return std::nullopt;
  std::optional<Array> source = evaluateConstant(op->getOperand(0));
  if (!source)
    return std::nullopt;
  if (isView)
    return Array{type, source->data};
  std::optional<Array> result = expectedToOptional(Array::allocate(type));
  if (result)
    evaluate(*source, *result);
  return result;
}

Value mxq::createConstant(ImplicitLocOpBuilder &b, const Array &array,
                          Type type) {
  constexpr size_t kMaxDenseBytes = 1 << 16;
  constexpr size_t kAlignment = 16;
  auto shaped = cast<ShapedType>(type);
  ArrayRef<char> data(array.as<char>(), array.bytes().size());
  if (data.size() <= kMaxDenseBytes)
    return arith::ConstantOp::create(
        b, DenseElementsAttr::getFromRawBuffer(shaped, data));
  AsmResourceBlob blob =
      array.data.use_count() == 0
          ? HeapAsmResourceBlob::allocateAndCopyWithAlign(data, kAlignment)
          : AsmResourceBlob(
                data, kAlignment,
                [owner = array.data](void *, size_t, size_t) {},
                /*dataIsMutable=*/false);
  return arith::ConstantOp::create(
      b,
      DenseResourceElementsAttr::get(shaped, "mxq_constant", std::move(blob)));
}

Value mxq::createConstant(ImplicitLocOpBuilder &b, const Tensor &tensor) {
  auto type = ScaledTensorType::get(b.getContext(), tensor);
  SmallVector<Value> parts;
  for (auto [part, partType] :
       llvm::zip_equal(tensor.parts, type.getPartTypes()))
    parts.push_back(createConstant(b, part, partType));
  return AssembleOp::create(b, type, parts, ValueRange());
}
