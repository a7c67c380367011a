//===- Array.h - Dense arrays in host memory --------------------*- C++ -*-===//

#ifndef MXQ_FORMAT_ARRAY_H
#define MXQ_FORMAT_ARRAY_H

#include "mxq/Format/Shape.h"

#include <memory>

namespace mxq {

/// Integers are signless, as in MLIR.
enum class DType : uint8_t { F32, BF16, F16, F64, Bool, I8, I16, I32, I64 };

llvm::StringRef stringifyDType(DType dtype);
int64_t getByteWidth(DType dtype);
/// Whether mxq quantizes from, and multiplies into, this type.
inline bool isComputeFloat(DType dtype) {
  return dtype == DType::F32 || dtype == DType::BF16 || dtype == DType::F16;
}

struct ArrayType {
  DType dtype;
  Shape shape;

  bool operator==(const ArrayType &) const = default;
  /// Checks that an array of type `actual` can be passed as this type.
  llvm::Error accept(const llvm::Twine &name, const ArrayType &actual) const;
};

/// A row-major array. Copies share their data.
struct Array : ArrayType {
  static constexpr int kHost = -1;

  std::shared_ptr<void> data;
  /// The GPU that holds the data. Elements can be read only on the host.
  int device = kHost;

  /// The contents are unspecified.
  static llvm::Expected<Array> allocate(const ArrayType &type);
  /// Refers to `data`, which must outlive the array.
  static Array borrow(ArrayType type, const void *data);
  llvm::Expected<Array> clone() const;

  int64_t size() const { return countElements(shape); }
  llvm::MutableArrayRef<uint8_t> bytes() const {
    return {as<uint8_t>(), static_cast<size_t>(size() * getByteWidth(dtype))};
  }
  template <typename T>
  T *as() const {
    return static_cast<T *>(data.get());
  }

  /// Element `index` of an f32, bf16 or f16 array.
  float getFloat(int64_t index) const;
  /// Stores `value` to a floating-point array, rounded to nearest even.
  void setFloat(int64_t index, double value) const;
  /// Element `index` of an i32 or i64 array.
  int64_t getInteger(int64_t index) const;
};

} // namespace mxq

#endif // MXQ_FORMAT_ARRAY_H
