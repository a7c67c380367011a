//===- FragmentLayout.cpp - Which lane holds which element ----------------===//

#include "mxq/Target/FragmentLayout.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace mxq;

int64_t FragmentLayout::getSize(Source source) const {
  int64_t size = 1;
  for (const Factor &factor : factors)
    size *= factor.source == source ? factor.size : 1;
  return size;
}

int64_t FragmentLayout::getExtent(IndexFactor::Axis axis) const {
  int64_t extent = 1;
  for (const Factor &factor : factors)
    extent += factor.axis == axis ? (factor.size - 1) * factor.stride : 0;
  return extent;
}

bool FragmentLayout::isBijective() const {
  // By stride, each factor of an axis must start where the previous one ends.
  SmallVector<Factor, 4> sorted = factors;
  std::ranges::sort(sorted, {}, &Factor::stride);
  int64_t extents[] = {1, 1};
  return all_of(sorted, [&](const Factor &factor) {
    int64_t &extent = extents[factor.axis];
    return std::exchange(extent, extent * factor.size) == factor.stride;
  });
}

std::string FragmentLayout::str() const {
  SmallVector<std::string> printed[2];
  for (const Factor &factor : factors)
    printed[factor.source].push_back(
        formatv("{0}:{1}{2}", factor.size,
                factor.axis == IndexFactor::Row ? 'r' : 'c', factor.stride));
  return formatv("lane[{0}] register[{1}]", join(printed[Lane], ", "),
                 join(printed[Register], ", "));
}
