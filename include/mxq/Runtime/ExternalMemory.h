//===- ExternalMemory.h - Blocks from a caller's allocator ------*- C++ -*-===//

#ifndef MXQ_RUNTIME_EXTERNALMEMORY_H
#define MXQ_RUNTIME_EXTERNALMEMORY_H

#include <memory>

namespace mxq::runtime {

/// Takes ownership of `data`. Its last reference calls `release(handle)`.
std::shared_ptr<void> adoptExternalBlock(void *data, void *handle,
                                         void (*release)(void *));

/// Returns the `handle` of the external block that `pointer` keeps alive, or
/// null if it is not external.
void *getExternalHandle(const std::shared_ptr<void> &pointer);

} // namespace mxq::runtime

#endif // MXQ_RUNTIME_EXTERNALMEMORY_H
