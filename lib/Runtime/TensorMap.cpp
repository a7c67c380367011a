//===- TensorMap.cpp - The descriptor of a TMA load -----------------------===//

#include "mxq/Runtime/TensorMap.h"

#include <algorithm>
#include <span>

using namespace mxq::runtime;
using std::ranges::all_of;

static std::string formatList(std::span<const int64_t> values) {
  std::string text;
  for (int64_t value : values)
    text += (text.empty() ? "[" : ", ") + std::to_string(value);
  return text + "]";
}

Status TensorMap::verify() const {
  auto makeMapError = [&](const std::string &constraint) {
    return makeFailure(MxqStatusBadValue, "invalid TMA tensor map with sizes " +
                                              formatList(sizes) + ", strides " +
                                              formatList(strides) +
                                              " and box " + formatList(box) +
                                              ": " + constraint);
  };
  bool isNarrow = bits() < 8;
  int64_t alignment = isNarrow ? 32 : 16;
  int64_t boxBytes = box[0] * std::max<int64_t>(bits(), 8) / 8;
  if (isEmpty())
    return {};
  if (!all_of(sizes, [](int64_t size) { return size <= int64_t{1} << 31; }) ||
      !all_of(strides,
              [](int64_t stride) { return stride < int64_t{1} << 40; }))
    return makeMapError("sizes must be at most 2^31, and strides below 2^40");
  if (reinterpret_cast<uintptr_t>(data) % alignment != 0 ||
      !all_of(strides, [&](int64_t stride) { return stride % alignment == 0; }))
    return makeMapError("the address and the strides must be multiples of " +
                        std::to_string(alignment) + " bytes");
  if (!all_of(box, [](int64_t size) { return size >= 1 && size <= 256; }) ||
      boxBytes % 16 != 0 || (isSwizzled && boxBytes > 128))
    return makeMapError("box sizes must be 1 to 256, and a box row a multiple "
                        "of 16 bytes, at most 128 if swizzled");
  if (isNarrow && (box[0] != 128 || sizes[0] % 128 != 0))
    return makeMapError("for elements below 8 bits, box[0] must be 128 and "
                        "sizes[0] a multiple of 128");
  return {};
}
