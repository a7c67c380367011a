//===- Transpose.cpp - Making a transposed array dense --------------------===//
//
// NumPy copies one along its rows, and so misses the cache for every element.
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include <nanobind/ndarray.h>

#include <algorithm>

namespace nb = nanobind;
using namespace mxq;

static constexpr int64_t kTile = 64;

/// Goes through a tile, since rows that are a power of two apart would evict
/// each other.
template <typename T>
static void copyMatrix(const T *from, int64_t columnStride, T *to,
                       int64_t rowStride, int64_t rows, int64_t columns) {
  T tile[kTile][kTile];
  for (int64_t firstRow = 0; firstRow < rows; firstRow += kTile)
    for (int64_t firstColumn = 0; firstColumn < columns; firstColumn += kTile) {
      int64_t tileRows = std::min(kTile, rows - firstRow);
      int64_t tileColumns = std::min(kTile, columns - firstColumn);
      for (int64_t j = 0; j < tileColumns; ++j)
        std::copy_n(from + (firstColumn + j) * columnStride + firstRow,
                    tileRows, tile[j]);
      for (int64_t i = 0; i < tileRows; ++i)
        for (int64_t j = 0; j < tileColumns; ++j)
          to[(firstRow + i) * rowStride + firstColumn + j] = tile[j][i];
    }
}

/// The last two axes are matrices, with dense columns in `from` and dense rows
/// in `to`.
template <typename T>
static void copyTransposed(const nb::ndarray<const T> &from,
                           const nb::ndarray<T> &to) {
  size_t last = from.ndim() - 1;
  const int64_t *sizes = from.shape_ptr();
  size_t batchCount = from.size() / (sizes[last - 1] * sizes[last]);
  nb::gil_scoped_release release;
  for (size_t batchIndex = 0; batchIndex < batchCount; ++batchIndex) {
    auto getMatrixAddress = [&](const auto &array) {
      auto *first = array.data();
      auto rest = static_cast<int64_t>(batchIndex);
      for (size_t axis = last - 1; axis-- > 0; rest /= sizes[axis])
        first += rest % sizes[axis] * array.stride(axis);
      return first;
    };
    copyMatrix(getMatrixAddress(from), from.stride(last), getMatrixAddress(to),
               to.stride(last - 1), sizes[last - 1], sizes[last]);
  }
}

template <typename... Ts>
static void bindFor(nb::module_ &module) {
  (module.def("copy_transposed", copyTransposed<Ts>), ...);
}

void python::bindTranspose(nb::module_ &module) {
  bindFor<uint8_t, uint16_t, uint32_t, uint64_t>(module);
}
