//===- Error.h - Errors that name their cause -------------------*- C++ -*-===//

#ifndef MXQ_SUPPORT_ERROR_H
#define MXQ_SUPPORT_ERROR_H

#include "mxq/Runtime/Status.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace mxq {

/// The C API maps these error codes to `MxqStatus`.
constexpr std::errc kBadValue = std::errc::invalid_argument;
constexpr std::errc kBadType = std::errc::wrong_protocol_type;
constexpr std::errc kOutOfMemory = std::errc::not_enough_memory;
constexpr std::errc kDeviceFailure = std::errc::io_error;
constexpr std::errc kWrongResult = std::errc::result_out_of_range;
constexpr std::errc kInterrupted = std::errc::interrupted;

template <typename... Args>
llvm::Error makeError(std::errc code, const char *format, Args &&...args) {
  return llvm::createStringError(
      std::make_error_code(code),
      llvm::formatv(format, std::forward<Args>(args)...).str());
}

template <typename... Args>
llvm::Error makeError(const char *format, Args &&...args) {
  return makeError(kBadValue, format, std::forward<Args>(args)...);
}

inline llvm::Error toError(const runtime::Error &error) {
  return makeError(error.code == MxqStatusOutOfMemory     ? kOutOfMemory
                   : error.code == MxqStatusDeviceFailure ? kDeviceFailure
                   : error.code == MxqStatusInterrupted   ? kInterrupted
                                                          : kBadValue,
                   "{0}", error.message);
}

inline llvm::Error toError(const runtime::Status &status) {
  return status ? llvm::Error::success() : toError(status.error());
}

template <typename T>
llvm::Expected<T> toExpected(runtime::StatusOr<T> result) {
  if (!result)
    return toError(result.error());
  return std::move(*result);
}

/// Puts "`subject`: " before the message of `error`, and keeps its code.
inline llvm::Error addErrorContext(const llvm::Twine &subject,
                                   llvm::Error error) {
  return llvm::handleErrors(
      std::move(error), [&](const llvm::ErrorInfoBase &cause) {
        return llvm::createStringError(cause.convertToErrorCode(),
                                       subject + ": " + cause.message());
      });
}

} // namespace mxq

#endif // MXQ_SUPPORT_ERROR_H
