//===- Validation.h - Checks on the arguments of C functions ----*- C++ -*-===//

#ifndef MXQ_LIB_CAPI_VALIDATION_H
#define MXQ_LIB_CAPI_VALIDATION_H

#include "mxq-c/mxq.h"
#include "llvm/Support/Error.h"

namespace mxq {

/// C may store any integer in an enum, which C++ must not load as that enum.
template <typename Enum>
size_t readEnum(const Enum &value) {
  return llvm::bit_cast<std::underlying_type_t<Enum>>(value);
}

/// Validates arguments in order, and keeps the first error. `name` is the
/// parameter's.
class Validator {
public:
  template <typename T>
  Validator &checkPointer(llvm::StringRef name, T *pointer) {
    if (!pointer && message.empty())
      message = (name + " is null").str();
    return *this;
  }
  /// `value` must be below `count`.
  Validator &checkIndex(llvm::StringRef name, size_t value, size_t count);
  /// These three accept null.
  Validator &checkShape(llvm::StringRef name, const MxqShape *shape);
  Validator &checkOptionalArray(llvm::StringRef name, const MxqArray *array);
  Validator &checkGpu(const MxqGpu *gpu);

  Validator &checkArray(llvm::StringRef name, const MxqArray *array);
  Validator &checkValue(llvm::StringRef name, const MxqValue *value);
  Validator &checkDestination(const MxqDestination &destination);

  llvm::Error takeError();

private:
  std::string message;
};

} // namespace mxq

#endif // MXQ_LIB_CAPI_VALIDATION_H
