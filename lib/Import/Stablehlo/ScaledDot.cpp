//===- ScaledDot.cpp - Reads XLA's scaled dot products --------------------===//

#include "ScaledDot.h"
#include "mxq/Dialect/IR/MxqOps.h"
#include "mxq/Support/Error.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mxq;
using namespace mxq::xla;
using llvm::Error;
using llvm::Expected;

static Error verifyTypes(Operation *op, unsigned minOperands,
                         unsigned maxOperands) {
  auto holdsFloats = [](Type type) {
    return isa<RankedTensorType>(type) &&
           isa<FloatType>(getElementTypeOrSelf(type));
  };
  if (op->getNumOperands() < minOperands || op->getNumOperands() > maxOperands)
    return makeError(
        "has {0} operands, expected {1}{2}", op->getNumOperands(), minOperands,
        maxOperands > minOperands ? " to " + std::to_string(maxOperands) : "");
  if (op->getNumResults() != 1 || !holdsFloats(op->getResultTypes()[0]) ||
      !llvm::all_of(op->getOperandTypes(), holdsFloats))
    return makeError("needs its operands and one result as ranked tensors of "
                     "floats");
  return Error::success();
}

static Error verifyDimensionNumbers(const DotOperand &operand,
                                    const DotOperand &other) {
  SetVector<int64_t> dims(llvm::from_range, operand.contracting);
  dims.insert_range(operand.batch);
  if (operand.contracting.size() != other.contracting.size() ||
      operand.batch.size() != other.batch.size() ||
      dims.size() != operand.contracting.size() + operand.batch.size() ||
      llvm::any_of(dims, [&](int64_t dim) {
        return dim < 0 || dim >= getRank(operand.data);
      }))
    return makeError("has dimension numbers that are repeated, out of range, "
                     "or unequal in count for lhs and rhs");
  return Error::success();
}

/// With `mayPadRows`, scales may have more rows than their elements. With a
/// `blockSize`, they may also have more columns than those need.
static Error inferBlocks(DotOperand &operand, bool mayPadRows,
                         std::optional<int64_t> blockSize) {
  ShapeRef shape = getLogicalShape(operand.data.getType());
  ShapeRef scales = getLogicalShape(operand.scales.getType());
  if (scales.size() != shape.size())
    return makeError("needs scales of the same rank as their elements");
  for (const auto &[dim, size, paddedCount] : llvm::enumerate(shape, scales)) {
    bool isContracting = llvm::is_contained(operand.contracting, dim);
    int64_t count = paddedCount;
    int64_t block = 1;
    bool isValid = size != kDynamic && count > 0;
    if (isContracting && blockSize) {
      block = *blockSize;
      count = isValid ? llvm::divideCeilSigned(size, block) : 0;
      isValid &= count <= paddedCount;
    } else if (mayPadRows && dim + 2 == shape.size() &&
               (count > size || size == kDynamic) && count != 1) {
      count = size;
      isValid = true;
    } else if (count == 1) {
      block = size == 1;
      isValid = true;
    } else if (!isContracting && areCompatible(size, count)) {
      isValid = true;
    } else {
      isValid = isValid && size % count == 0;
      block = isValid ? size / count : 0;
    }
    if (!isValid)
      return makeError("needs static sizes that give whole blocks{0}, got "
                       "elements {1} and scales {2}",
                       blockSize ? " of " + std::to_string(*blockSize) : "",
                       toString(shape), toString(scales));
    operand.blockShape.push_back(block);
    operand.scalesShape.push_back(count);
  }
  return Error::success();
}

static Expected<ScaledDot> inferBlocks(ScaledDot dot, bool mayPadRows,
                                       std::optional<int64_t> blockSize) {
  for (auto [index, operand] : llvm::enumerate(dot.operands)) {
    if (Error error = verifyDimensionNumbers(operand, dot.operands[1 - index]))
      return error;
    if (operand.scales)
      if (Error error = inferBlocks(operand, mayPadRows, blockSize))
        return error;
  }
  return dot;
}

static Error readDimensionNumbers(Operation *op, ScaledDot &dot) {
  auto attributes = getProperty<DictionaryAttr>(op, "composite_attributes");
  auto element = [](Attribute list, size_t i) {
    auto array = dyn_cast_if_present<ArrayAttr>(list);
    return array && array.size() == 2 ? dyn_cast<ArrayAttr>(array[i]) : nullptr;
  };
  Attribute numbers =
      attributes ? attributes.get("dimension_numbers") : nullptr;
  for (auto [i, operand] : llvm::enumerate(dot.operands))
    for (auto [j, dims] :
         llvm::enumerate(std::array{&operand.contracting, &operand.batch})) {
      ArrayAttr list = element(element(numbers, j), i);
      if (!list || !llvm::all_of(list, llvm::IsaPred<IntegerAttr>))
        return makeError("needs dimension_numbers of the form [[contracting, "
                         "contracting], [batch, batch]]");
      for (const APInt &dim : list.getAsValueRange<IntegerAttr>())
        dims->push_back(dim.getSExtValue());
    }
  return Error::success();
}

Expected<ScaledDot> xla::readComposite(Operation *op) {
  if (Error error = verifyTypes(op, 4, 4))
    return error;
  ScaledDot dot{};
  dot.scaling = BFloat16Type::get(op->getContext());
  for (auto [index, operand] : llvm::enumerate(dot.operands)) {
    operand.data = op->getOperand(index);
    operand.scales = op->getOperand(index + 2);
  }
  if (Error error = readDimensionNumbers(op, dot))
    return error;
  return inferBlocks(dot, /*mayPadRows=*/false, std::nullopt);
}

/// A field of the JSON in `backend_config`, as text. It is empty if missing.
static std::string readBackendField(Operation *op, StringRef section,
                                    StringRef field) {
  auto text = getProperty<StringAttr>(op, "backend_config");
  std::optional<llvm::json::Value> config =
      expectedToOptional(llvm::json::parse(text ? text.getValue() : ""));
  // The JSON of a protocol buffer may spell each name in either case.
  const llvm::json::Value *value = config ? &*config : nullptr;
  for (StringRef name : {section, field}) {
    const llvm::json::Object *object = value ? value->getAsObject() : nullptr;
    value = object ? object->get(name) : nullptr;
    if (object && !value)
      value = object->get(llvm::convertToCamelFromSnakeCase(name));
  }
  return value ? StringRef(llvm::formatv("{0}", *value).str()).trim('"').str()
               : "";
}

Expected<ScaledDot> xla::readCustomCall(Operation *op) {
  if (Error error = verifyTypes(op, 3, 5))
    return error;
  auto getOperand = [&](size_t index) {
    return index < op->getNumOperands() ? op->getOperand(index) : Value();
  };
  ScaledDot dot{};
  std::string scaling =
      readBackendField(op, "scaled_dot_backend_config", "dequantize_type");
  dot.scaling =
      toElementType(op->getContext(), scaling == "BF16"  ? DType::BF16
                                      : scaling == "F16" ? DType::F16
                                                         : DType::F32);
  dot.globalScale = getOperand(4);
  if (dot.globalScale && (getRank(dot.globalScale) != 0 ||
                          getElementTypeOrSelf(dot.globalScale) !=
                              getElementTypeOrSelf(op->getResult(0))))
    return makeError("needs a global scale of rank 0, of the result's type");
  for (auto [index, operand] : llvm::enumerate(dot.operands)) {
    operand.data = getOperand(index);
    operand.scales = getOperand(index + 2);
    int64_t rank = getRank(operand.data);
    operand.contracting = {rank - 1};
    operand.batch = llvm::to_vector(llvm::seq(std::max<int64_t>(rank - 2, 0)));
  }

  std::string text =
      readBackendField(op, "block_scaled_dot_backend_config", "block_size");
  int64_t blockSize = 0;
  if (!text.empty() && (!llvm::to_integer(text, blockSize) || blockSize <= 0))
    return makeError("has the block_size {0}, expected a positive integer",
                     text);
  return inferBlocks(dot, /*mayPadRows=*/true,
                     blockSize ? std::optional(blockSize) : std::nullopt);
}
