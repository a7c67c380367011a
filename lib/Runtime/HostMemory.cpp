//===- HostMemory.cpp - Blocks of memory on the host ----------------------===//

#include "mxq/Runtime/HostMemory.h"

#include <cstdlib>
#include <sys/mman.h>
#include <unistd.h>

using namespace mxq::runtime;

namespace {
enum class Guard : uint8_t { None, Before, After };
} // namespace

static Guard getGuard() {
  static const Guard guard = [] {
    const char *setting = std::getenv("MXQ_GUARD_PAGES");
    std::string_view side = setting ? setting : "";
    if (side == "before")
      return Guard::Before;
    return side == "after" ? Guard::After : Guard::None;
  }();
  return guard;
}

bool mxq::runtime::hasGuardPages() { return getGuard() != Guard::None; }

static std::shared_ptr<void> allocateGuarded(size_t size) {
  size_t pageBytes = getpagesize();
  size_t capacity = (size + pageBytes - 1) / pageBytes * pageBytes;
  size_t mappedBytes = capacity + 2 * pageBytes;
  void *start =
      mmap(nullptr, mappedBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    return nullptr;
  std::shared_ptr<void> pages(
      start, [mappedBytes](void *mapping) { munmap(mapping, mappedBytes); });
  char *data = static_cast<char *>(start) + pageBytes;
  if (mprotect(data, capacity, PROT_READ | PROT_WRITE))
    return nullptr;
  return {pages, getGuard() == Guard::After ? data + (capacity - size) : data};
}

/// Aligning by hand, unlike aligned_alloc, lets malloc reuse a freed block.
static std::shared_ptr<void> allocateAligned(size_t size) {
  // Huge pages make a large block faster both to fault in and to stream.
  constexpr size_t kHugePage = size_t{2} << 20;
  bool isLarge = size >= 2 * kHugePage;
  size_t alignment = isLarge ? kHugePage : kHostAlignment;
  size_t capacity = size + alignment;
  void *data = std::malloc(capacity);
  if (!data)
    return nullptr;
  std::shared_ptr<void> owner(data, std::free);
  std::align(alignment, size, data, capacity);
  if (isLarge)
    madvise(data, size / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {owner, data};
}

StatusOr<std::shared_ptr<void>> mxq::runtime::allocateOnHost(size_t size) {
  // Padding a larger size could wrap around.
  if (size <= PTRDIFF_MAX)
    if (std::shared_ptr<void> block =
            hasGuardPages() ? allocateGuarded(size) : allocateAligned(size))
      return block;
  return makeFailure(MxqStatusOutOfMemory,
                     "cannot allocate " + std::to_string(size) + " bytes");
}
