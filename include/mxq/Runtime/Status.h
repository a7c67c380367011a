//===- Status.h - Errors of the runtime -------------------------*- C++ -*-===//

#ifndef MXQ_RUNTIME_STATUS_H
#define MXQ_RUNTIME_STATUS_H

#include "mxq-c/runtime.h"

#include <expected>
#include <string>

namespace mxq::runtime {

struct Error {
  /// Never `MxqStatusOk`.
  MxqStatus code;
  std::string message;
};

template <typename T>
using StatusOr = std::expected<T, Error>;
using Status = StatusOr<void>;

inline std::unexpected<Error> makeFailure(MxqStatus code, std::string message) {
  return std::unexpected(Error{code, std::move(message)});
}

/// Converts the error of `result` to a `StatusOr` of any other type.
template <typename T>
std::unexpected<Error> forwardError(const StatusOr<T> &result) {
  return std::unexpected(result.error());
}

} // namespace mxq::runtime

#endif // MXQ_RUNTIME_STATUS_H
