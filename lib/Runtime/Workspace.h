//===- Workspace.h - Scratch memory from the caller's buffer ----*- C++ -*-===//

#ifndef MXQ_LIB_RUNTIME_WORKSPACE_H
#define MXQ_LIB_RUNTIME_WORKSPACE_H

#include <algorithm>
#include <cstddef>
#include <map>

namespace mxq::runtime {

/// A first-fit allocator of offsets.
class Workspace {
public:
  static constexpr size_t kAlignment = 256;

  size_t reserve(size_t size) {
    size_t offset = 0;
    for (auto [start, end] : blocks) {
      if (start - offset >= size)
        break;
      offset = (end + kAlignment - 1) / kAlignment * kAlignment;
    }
    blocks[offset] = offset + size;
    peak = std::max(peak, offset + size);
    return offset;
  }
  void release(size_t offset) { blocks.erase(offset); }
  size_t getPeak() const { return peak; }

private:
  std::map<size_t, size_t> blocks;
  size_t peak = 0;
};

} // namespace mxq::runtime

#endif // MXQ_LIB_RUNTIME_WORKSPACE_H
