//===- TileSources.h - A tile's operands in global memory -------*- C++ -*-===//

#ifndef MXQ_CODEGEN_GPU_TILESOURCES_H
#define MXQ_CODEGEN_GPU_TILESOURCES_H

#include "mxq/Codegen/GPU/GpuEmitter.h"

namespace mxq::gpugen {

/// Item `index` of a row that has `count`.
struct GuardedAddress {
  Expr isValid() const { return index < count; }
  /// Requires `isValid()`.
  Expr get() const { return rowStart + index * itemBytes; }
  /// Always readable.
  Expr getClamped() const {
    return rowStart + min(index, count - 1) * itemBytes;
  }

  Expr rowStart;
  Expr index;
  Expr count;
  int64_t itemBytes;
};

/// The operands of `mxq.copy_stage`. Rows and panels count from the tile's
/// first, and those past the last repeat it.
struct TileSources {
  enum { kLhs, kWeights, kWeightScales, kLhsScales };

  /// The 16-byte `vector` of one word of a panel's rows.
  GuardedAddress getWeights(Expr panel, Expr word, Expr vector) const {
    return getPanelItem(kWeights, panel, word, vector * kVectorBytes,
                        Layout::kWordBytes);
  }
  /// The byte at `offset` in the scales of one block of a panel's rows.
  GuardedAddress getWeightScales(Expr panel, Expr block, Expr offset) const {
    return getPanelItem(kWeightScales, panel, block, offset,
                        std::get<Format>(config.rhs).bytesPerScale());
  }
  GuardedAddress getLhs(Expr row, int64_t term, Expr vector) const {
    Expr index = sizeM * term + firstRow + min(row, rowCount - 1);
    return {data[kLhs] + index * rowBytes[kLhs], vector,
            rowBytes[kLhs] / kVectorBytes, kVectorBytes};
  }
  GuardedAddress getLhsScales(Expr row, Expr index, int64_t itemBytes) const {
    Expr offset = (firstRow + min(row, rowCount - 1)) * rowBytes[kLhsScales];
    return {data[kLhsScales] + offset, index, rowBytes[kLhsScales] / itemBytes,
            itemBytes};
  }

  GuardedAddress getPanelItem(int source, Expr panel, Expr index, Expr offset,
                              int64_t itemBytes) const {
    int64_t rows = config.getPanelRows();
    Expr panelIndex =
        batchIndex * panelCount + min(firstPanel + panel, panelCount - 1);
    return {data[source] + panelIndex * rowBytes[source] * rows + offset, index,
            rowBytes[source] / itemBytes, rows * itemBytes};
  }

  const GemmConfig &config;
  Exprs data;
  Exprs rowBytes;
  Expr firstRow;
  Expr rowCount;
  Expr sizeM;
  Expr batchIndex;
  Expr firstPanel;
  Expr panelCount;
};

} // namespace mxq::gpugen

#endif // MXQ_CODEGEN_GPU_TILESOURCES_H
