//===- ExternalMemory.cpp - Blocks from a caller's allocator --------------===//
//
// `std::get_deleter` returns null without RTTI, which the libraries that link
// LLVM may not have.
//
//===----------------------------------------------------------------------===//

#include "mxq/Runtime/ExternalMemory.h"

namespace {
struct ExternalDeleter {
  void operator()(void *) const { release(handle); }

  void (*release)(void *);
  void *handle;
};
} // namespace

std::shared_ptr<void>
mxq::runtime::adoptExternalBlock(void *data, void *handle,
                                 void (*release)(void *)) {
  return {data, ExternalDeleter{release, handle}};
}

void *mxq::runtime::getExternalHandle(const std::shared_ptr<void> &pointer) {
  const auto *deleter = std::get_deleter<ExternalDeleter>(pointer);
  return deleter ? deleter->handle : nullptr;
}
