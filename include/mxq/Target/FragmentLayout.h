//===- FragmentLayout.h - Which lane holds which element --------*- C++ -*-===//

#ifndef MXQ_TARGET_FRAGMENTLAYOUT_H
#define MXQ_TARGET_FRAGMENTLAYOUT_H

#include "mxq/Format/Layout.h"

namespace mxq {

/// A mixed-radix map from (lane, register) to the (row, column) of a tile.
struct FragmentLayout {
  enum Source : uint8_t { Lane, Register };

  /// Takes the next `size` values of `source`, least significant first, and
  /// adds `stride` times that digit to `axis`.
  struct Factor {
    bool operator==(const Factor &) const = default;

    Source source;
    int64_t size;
    IndexFactor::Axis axis;
    int64_t stride;
  };

  template <typename Int>
  struct Coordinates {
    Int row;
    Int column;
  };

  bool operator==(const FragmentLayout &) const = default;

  /// The number of lanes, or of registers in each.
  int64_t getSize(Source source) const;
  /// The number of rows or columns.
  int64_t getExtent(IndexFactor::Axis axis) const;
  /// Whether each element of the tile is in exactly one register.
  bool isBijective() const;
  /// Prints `lane[4:c2, 8:r1] register[2:c1, 2:r8]`, as `size:axis stride`.
  std::string str() const;

  /// `Int` is an integer, or an `Expr`. Both arguments must be in range.
  template <typename Int>
  Coordinates<Int> map(Int lane, Int reg) const {
    Coordinates<Int> result = {lane * 0, lane * 0};
    int64_t units[] = {1, 1};
    for (const Factor &factor : factors) {
      int64_t &unit = units[factor.source];
      Int digit = (factor.source == Lane ? lane : reg) / unit;
      unit *= factor.size;
      if (unit < getSize(factor.source))
        digit = digit % factor.size;
      Int &sum = factor.axis == IndexFactor::Row ? result.row : result.column;
      sum = sum + digit * factor.stride;
    }
    return result;
  }

  llvm::SmallVector<Factor, 4> factors;
};

} // namespace mxq

#endif // MXQ_TARGET_FRAGMENTLAYOUT_H
