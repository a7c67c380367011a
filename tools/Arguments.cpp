//===- Arguments.cpp - Arguments from files, or at random -----------------===//

#include "Arguments.h"

#include "Npy.h"
#include "mxq/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <random>

using namespace llvm;
using namespace mxq;

/// Floats are standard normal. Integers count up from zero, which makes them
/// valid as offsets and as indices.
static Expected<Array> makeRandomArray(const HostType &type,
                                       int64_t dynamicSize,
                                       std::mt19937 &engine) {
  const auto *plain = std::get_if<mxq::ArrayType>(&type);
  mxq::ArrayType arrayType{plain ? plain->dtype : DType::F32,
                           Shape(getVariantShape(type))};
  replace(arrayType.shape, kDynamic, dynamicSize);
  if (Error error = verifyShape(arrayType.shape))
    return error;
  Expected<Array> array = Array::allocate(arrayType);
  // Sampling takes longer than any kernel, so floats repeat with this prime
  // period.
  constexpr int64_t kPeriod = 1048573;
  std::normal_distribution<float> normal;
  int64_t width = getByteWidth(arrayType.dtype);
  for (int64_t i = 0, count = countElements(arrayType.shape);
       array && i < count; ++i) {
    int64_t integer = arrayType.dtype == DType::Bool ? i % 2 : i;
    char *element = array->as<char>() + i * width;
    if (!isComputeFloat(arrayType.dtype) && arrayType.dtype != DType::F64)
      std::memcpy(element, &integer, width);
    else if (i < kPeriod)
      array->setFloat(i, normal(engine));
    else
      std::memcpy(element, element - kPeriod * width, width);
  }
  return array;
}

static Expected<Array> readNpy(StringRef path) {
  auto file = MemoryBuffer::getFile(path);
  if (!file)
    return errorCodeToError(file.getError());
  return decodeNpy((*file)->getBuffer());
}

/// Quantizes the floats for an `!mxq.tensor`.
static Expected<HostValue> convertInput(Expected<Array> array,
                                        const HostType &type) {
  if (!array)
    return array.takeError();
  const auto *spec = std::get_if<TensorSpec>(&type);
  DType dtype = isComputeFloat(array->dtype) ? array->dtype : DType::F32;
  if (Error error = (spec ? mxq::ArrayType{dtype, spec->shape}
                          : std::get<mxq::ArrayType>(type))
                        .accept("the array", *array))
    return error;
  if (!spec)
    return *array;
  return quantize(*array, spec->format, {{}, spec->scaleDims, {}});
}

/// Random codes, excluding large and non-finite ones. A scale is near 1.
static void fillWithCodes(const Array &bytes, const Encoding &element,
                          std::mt19937 &engine) {
  for (uint8_t &byte : bytes.bytes())
    byte = element.is(Encoding::Kind::PowerOfTwo)
               ? element.bias() - engine() % 4
               : engine() & (element.bits() == 8 ? 0xBF : 0xFF);
}

Expected<ArgumentList> mxq::loadArguments(const mxq::Function &function,
                                          std::vector<std::string> sources,
                                          int64_t dynamicSize) {
  std::vector<Parameter> parameters = function.getSourceParameters();
  if (sources == std::vector<std::string>{"random"})
    sources.resize(parameters.size(), "random");
  if (sources.size() != parameters.size())
    return makeError("@{0} takes {1} arguments, but got {2} --input",
                     function.name, parameters.size(), sources.size());
  std::mt19937 engine;
  ArgumentList provided;
  for (auto [source, parameter] : zip_equal(sources, parameters)) {
    Expected<HostValue> value =
        convertInput(source == "random"
                         ? makeRandomArray(parameter.type, dynamicSize, engine)
                         : readNpy(source),
                     parameter.type);
    if (!value)
      return addErrorContext("--input=" + source, value.takeError());
    if (source == "random" && parameter.element)
      fillWithCodes(std::get<Array>(*value), *parameter.element, engine);
    provided.add(*value);
  }
  Expected<ArgumentList> prepared =
      ArgumentList::prepare(function, provided.values);
  if (prepared)
    llvm::move(provided.tensors, std::back_inserter(prepared->tensors));
  return prepared;
}
