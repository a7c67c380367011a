//===- StageCopies.cpp - Divides a stage among the threads ----------------===//

#include "Patterns.h"
#include "mxq/Codegen/GPU/AsyncCopy.h"
#include "mxq/Codegen/GPU/TileSources.h"

using namespace mlir;
using namespace mxq;
using namespace mxq::gpugen;

namespace {
/// A box of equal copies, which fill a stage in row-major order from `offset`.
struct CopyBox {
  int source;
  int64_t offset;
  Shape shape;
  int64_t bytes;
  int64_t term = 0;
};
} // namespace

static SmallVector<CopyBox> listBoxes(const GemmConfig &config) {
  StageLayout layout = config.getStageLayout();
  int64_t tileM = config.tiling.getTileM();
  int64_t panelCount = config.tiling.panelCount;
  SmallVector<CopyBox> boxes;
  for (int64_t term = 0; term < config.getLhsSplitCount(); ++term)
    boxes.push_back({TileSources::kLhs,
                     layout.lhs + term * tileM * kStageRowBytes,
                     {tileM, kStageRowBytes / kVectorBytes},
                     kVectorBytes,
                     term});
  int64_t wordBytes = config.getPanelRows() * Layout::kWordBytes;
  boxes.push_back({TileSources::kWeights,
                   layout.weights,
                   {panelCount, config.getPanelCodeBytes() / wordBytes,
                    wordBytes / kVectorBytes},
                   kVectorBytes});

  // Narrow copies that give every thread as many need no branch.
  auto chooseWidth = [&](int64_t total, int64_t contiguous) -> int64_t {
    int64_t threadCount = config.getMmaThreadCount();
    bool isEven =
        total % (4 * threadCount) == 0 && total < kVectorBytes * threadCount;
    return isEven || contiguous % kVectorBytes != 0 ? 4 : kVectorBytes;
  };
  if (std::optional<Format> format = getOperandFormat(config.rhs)) {
    int64_t panelBytes = config.getPanelScaleBytes();
    int64_t blockBytes = config.getPanelRows() * format->bytesPerScale();
    int64_t width = chooseWidth(panelCount * panelBytes, blockBytes);
    boxes.push_back({TileSources::kWeightScales,
                     layout.weightScales,
                     {panelCount, panelBytes / blockBytes, blockBytes / width},
                     width});
  }
  if (int64_t rowBytes = config.getRowScaleBytes()) {
    int64_t width = chooseWidth(tileM * rowBytes, rowBytes);
    boxes.push_back({TileSources::kLhsScales,
                     layout.lhsScales,
                     {tileM, rowBytes / width},
                     width});
  }
  return boxes;
}

/// The source, in the first stage along K, of the copy at `index` of `box`.
static GuardedAddress getSource(const TileSources &sources, const CopyBox &box,
                                const Exprs &index) {
  const GemmConfig &config = sources.config;
  switch (box.source) {
  case TileSources::kLhs:
    return sources.getLhs(index[0], box.term,
                          swizzleLhs(config, index[0], index[1]));
  case TileSources::kWeights:
    return sources.getWeights(index[0], index[1],
                              swizzleWeights(config, index[1], index[2]));
  case TileSources::kWeightScales:
    return sources.getWeightScales(index[0], index[1], index[2] * box.bytes);
  default:
    return sources.getLhsScales(index[0], index[1], box.bytes);
  }
}

int64_t gpugen::countUnconditionalCopies(const GemmConfig &config) {
  int64_t count = 0;
  for (const CopyBox &box : listBoxes(config))
    count += countElements(box.shape) / config.getMmaThreadCount();
  return count;
}

SmallVector<AsyncCopy> gpugen::listCopies(GpuEmitter &b, CopyStageOp op) {
  GemmConfig config = op.getConfig();
  TileSources sources{config,
                      b.wrap(op.getSources()),
                      b.wrap(op.getRowBytes()),
                      b(op.getFirstRow()),
                      b(op.getRowCount()),
                      b(op.getSizeM()),
                      b(op.getBatchIndex()),
                      b(op.getFirstPanel()),
                      b(op.getPanelCount())};
  Expr step = b(op.getStep());
  Expr lane = b(op.getLane());
  Expr firstThread = b(op.getWarp()) * config.target.getWarpSize();
  int64_t threadCount = config.getMmaThreadCount();
  SmallVector<AsyncCopy> copies;
  for (const CopyBox &box : listBoxes(config)) {
    // A block of scales may span several stages.
    Expr firstItem = box.source == TileSources::kWeightScales
                         ? step * config.getStageSizeK() /
                               std::get<Format>(config.rhs).blockSize
                         : step * box.shape[1];
    int64_t count = countElements(box.shape);
    for (int64_t first = 0; first < count; first += threadCount) {
      Expr index = firstThread + lane + first;
      bool isUnconditional = first + threadCount <= count;
      GuardedAddress source =
          getSource(sources, box,
                    delinearize(isUnconditional ? index : index % count,
                                Exprs(ArrayRef(box.shape))));
      AsyncCopy copy{b(op.getStage()) + firstThread * box.bytes +
                         (first * box.bytes + box.offset),
                     lane, box.bytes, source.get()};
      if (op.getGuarded()) {
        source.index = source.index + firstItem;
        copy.start = source.getClamped();
        copy.isValid = source.isValid();
      } else {
        copy.uniformOffset = firstItem * source.itemBytes;
        copy.base =
            getSource(sources, box, Exprs(box.shape.size(), b.index(0))).get();
      }
      if (!isUnconditional)
        copy.isActive = index < count;
      copies.push_back(copy);
    }
  }
  return copies;
}
