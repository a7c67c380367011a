//===- TensorMap.h - The descriptor of a TMA load ---------------*- C++ -*-===//

#ifndef MXQ_RUNTIME_TENSORMAP_H
#define MXQ_RUNTIME_TENSORMAP_H

#include "mxq/Runtime/Device.h"

namespace mxq::runtime {

/// Generated code writes this struct, so each field takes 8 bytes. A launch
/// encodes it. Dimension 0 is the innermost.
struct TensorMap {
  /// The values of `CUtensorMapDataType`. In shared memory, 16 narrow elements
  /// take 16 bytes.
  enum Element : int64_t { Byte = 0, Word = 2, FourBits = 14, SixBits = 15 };
  static constexpr int kRank = 3;
  static constexpr int kEncodedBytes = 128;
  static constexpr int kAlignment = 64;

  static int64_t getBitWidth(Element element) {
    if (element == FourBits || element == SixBits)
      return element == FourBits ? 4 : 6;
    return element == Word ? 32 : 8;
  }
  int64_t bits() const { return getBitWidth(element); }
  /// No kernel reads such a map.
  bool isEmpty() const {
    return sizes[0] == 0 || sizes[1] == 0 || sizes[2] == 0;
  }
  /// Checks the limits that cuda.h states.
  Status verify() const;

  Element element;
  /// Whether shared memory has the 128-byte swizzle.
  int64_t isSwizzled;
  char *data;
  int64_t sizes[kRank];
  /// In bytes, from the second dimension on.
  int64_t strides[kRank - 1];
  int64_t box[kRank];
};

} // namespace mxq::runtime

#endif // MXQ_RUNTIME_TENSORMAP_H
