//===- Tensor.h - Block-scaled tensors in host memory -----------*- C++ -*-===//

#ifndef MXQ_FORMAT_TENSOR_H
#define MXQ_FORMAT_TENSOR_H

#include "mxq/Format/Array.h"
#include "mxq/Format/Layout.h"

#include <variant>

namespace mxq {

/// The parameters of `!mxq.tensor`, without MLIR.
struct TensorSpec {
  Format format;
  Shape shape;
  /// The tensor scale has the shape of this many leading dimensions.
  int64_t scaleDims = 0;
  Layout layout = {};

  bool operator==(const TensorSpec &) const = default;
  llvm::Error verify() const;
  /// Drops leading dimensions of size 1 while the rank is above `rank`.
  TensorSpec dropLeadingUnitDims(size_t rank) const;

  /// The dimensions of the codes, the scales and, if any, the tensor scale.
  llvm::SmallVector<llvm::SmallVector<PartDim>, 3> getPartDims() const;
  llvm::SmallVector<ArrayType, 3> getPartTypes() const;
  /// The dynamic logical dimensions that are padded, so that the parts' shapes
  /// do not determine them. A decomposed value has their sizes after its parts.
  llvm::SmallVector<unsigned, 2> getHiddenDims() const;
};

/// The names of the parts, in order.
constexpr llvm::StringLiteral kPartNames[] = {"codes", "scales",
                                              "tensor_scale"};

struct Tensor : TensorSpec {
  llvm::SmallVector<Array, 3> parts;

  /// A tensor whose parts are all zero bytes.
  static llvm::Expected<Tensor> allocate(const TensorSpec &spec);
  /// Copies `parts`, after checking that a quantizer could have written them.
  static llvm::Expected<Tensor> fromParts(const TensorSpec &spec,
                                          llvm::ArrayRef<Array> parts);

  const Array &codes() const { return parts[0]; }
  const Array &scales() const { return parts[1]; }
  const Array &tensorScale() const { return parts[2]; }
};

/// Checks that every value in `tensorScale` is positive and finite.
llvm::Error verifyTensorScale(const Array &tensorScale);

/// What a compiled function takes and returns, and its type.
using HostValue = std::variant<Array, Tensor>;
using HostType = std::variant<ArrayType, TensorSpec>;

inline llvm::MutableArrayRef<Array> getArrays(HostValue &value) {
  if (auto *tensor = std::get_if<Tensor>(&value))
    return tensor->parts;
  return std::get<Array>(value);
}

template <typename... Held>
ShapeRef getVariantShape(const std::variant<Held...> &value) {
  return std::visit([](const auto &held) { return ShapeRef(held.shape); },
                    value);
}

} // namespace mxq

#endif // MXQ_FORMAT_TENSOR_H
