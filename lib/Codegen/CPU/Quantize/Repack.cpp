//===- Repack.cpp - The CPU kernel that moves rows into and out of panels -===//

#include "RowReader.h"
#include "mxq/Codegen/CPU/Kernels.h"

using namespace mlir;
using namespace mxq;
using namespace mxq::cpu;

namespace {
/// Vectors at a constant distance in bytes.
struct StridedAddress {
  Expr start;
  Expr stride;
};
} // namespace

/// Transposes a square of items, with as many rows as a register has lanes.
static void transposeSquare(KernelEmitter &b, int64_t itemBytes,
                            const StridedAddress &from,
                            const StridedAddress &to) {
  constexpr int64_t kPrefetchDistance = 4 * kCacheLine;
  auto type =
      VectorType::get(b.target.getLaneCount(), b.getIntegerType(8 * itemBytes));
  Exprs rows;
  for (int64_t i = 0; i < b.target.getLaneCount(); ++i) {
    rows.push_back(b.load(type, from.start + b.index(from.stride) * i));
    b.prefetch(from.start + (b.index(from.stride) * i + kPrefetchDistance), 1);
  }
  for (auto [i, row] : llvm::enumerate(transpose(rows)))
    b.store(row, to.start + b.index(to.stride) * i);
}

/// Copies one component between a row-major tensor and its panels.
static void copyComponent(KernelEmitter &b, Expr batchCount, Expr rows,
                          const ComponentBuffer &rowMajor,
                          const ComponentBuffer &panels, int64_t panelRows,
                          bool toPanels) {
  int64_t itemBytes = panels.itemBytes;
  Expr panelsPerBatch = ceilDiv(rows, panelRows);
  Expr panelBytes = panels.rowBytes * panelRows;
  Expr wholeItemBytes = rowMajor.rowBytes / itemBytes * itemBytes;

  b.emitParallelLoop(batchCount * panelsPerBatch, panelBytes, [&](Expr index) {
    Expr panel = panels.data + index * panelBytes;
    Expr first = index % panelsPerBatch * panelRows;
    Expr rowCount = min(rows - first, panelRows);
    Expr source = rowMajor.data +
                  (index / panelsPerBatch * rows + first) * rowMajor.rowBytes;
    auto copyItems = [&](Expr offset, Expr bytes) {
      b.loop(0, rowCount, 1, [&](Expr row) {
        Expr rowAddress = source + (row * rowMajor.rowBytes + offset);
        Expr panelAddress = panel + (offset * panelRows + row * itemBytes);
        b.copyBytes(toPanels ? panelAddress : rowAddress,
                    toPanels ? rowAddress : panelAddress, bytes);
      });
    };
    if (toPanels) {
      Expr filled =
          select(rowCount == panelRows, wholeItemBytes * panelRows, 0);
      b.zeroBytes(panel + filled, panelBytes - filled);
    }
    int64_t lanes = b.target.getLaneCount();
    // A panel may be narrower than a square.
    Expr squareBytes =
        panelRows % lanes
            ? b.index(0)
            : select(rowCount == panelRows,
                     wholeItemBytes - wholeItemBytes % (lanes * itemBytes), 0);
    b.loop(0, squareBytes, lanes * itemBytes, [&](Expr offset) {
      b.loop(0, panelRows, lanes, [&](Expr row) {
        StridedAddress rowAddress{source + (row * rowMajor.rowBytes + offset),
                                  rowMajor.rowBytes};
        StridedAddress panelAddress{panel +
                                        (offset * panelRows + row * itemBytes),
                                    panelRows * itemBytes};
        transposeSquare(b, itemBytes, toPanels ? rowAddress : panelAddress,
                        toPanels ? panelAddress : rowAddress);
      });
    });
    b.loop(squareBytes, wholeItemBytes, itemBytes,
           [&](Expr offset) { copyItems(offset, itemBytes); });
    b.ifThen(wholeItemBytes < rowMajor.rowBytes, [&] {
      copyItems(wholeItemBytes, rowMajor.rowBytes - wholeItemBytes);
    });
  });
}

static void copyComponents(KernelEmitter &b, const Operand &rowMajor,
                           const Operand &panels, bool toPanels) {
  for (auto [from, to] :
       llvm::zip_equal(rowMajor.components, panels.components))
    copyComponent(b, rowMajor.batchCount, rowMajor.rowsPerBatch, from, to,
                  panels.layout.panelRows, toPanels);
}

Operand cpu::packIntoPanels(KernelEmitter &b, const Operand &operand) {
  Operand packed = operand.allocatePanels(b.target.getWeightLayout());
  copyComponents(b, operand, packed, /*toPanels=*/true);
  return packed;
}

void cpu::emitKernel(RepackOp op, const CpuTarget &target) {
  KernelEmitter b(op, target);
  // The number of codes in a row is unknown here, and only its bytes matter.
  Exprs sizes = b.getSizes(op.getRowMajor().front());
  Operand rowMajor(b, {op.getFormat(), {}, op.getRowMajor()}, sizes);
  Operand panels(b, {op.getFormat(), toLayout(op.getLayout()), op.getPanels()},
                 sizes);
  copyComponents(b, rowMajor, panels, /*toPanels=*/!op.getInverse());
}
