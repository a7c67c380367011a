//===- HostMemory.h - Blocks of memory on the host --------------*- C++ -*-===//

#ifndef MXQ_RUNTIME_HOSTMEMORY_H
#define MXQ_RUNTIME_HOSTMEMORY_H

#include "mxq/Runtime/Status.h"

#include <memory>

namespace mxq::runtime {

constexpr size_t kHostAlignment = 64;

StatusOr<std::shared_ptr<void>> allocateOnHost(size_t size);

/// Whether `MXQ_GUARD_PAGES` is `before` or `after`. Each block then adjoins an
/// inaccessible page on that side, since sanitizers do not instrument generated
/// code. With `after`, a block has only the alignment of its size.
bool hasGuardPages();

} // namespace mxq::runtime

#endif // MXQ_RUNTIME_HOSTMEMORY_H
