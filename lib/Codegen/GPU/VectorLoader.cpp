//===- VectorLoader.cpp - A thread's eight elements of a row --------------===//

#include "VectorLoader.h"

#include <numeric>

using namespace mlir;
using namespace mxq;
using namespace mxq::gpugen;

/// An access of `bytes` bytes, a power of two up to 16.
static Type getAccessType(GpuEmitter &b, int64_t bytes) {
  return bytes > 4 ? Type(b.getWordsType(bytes / 4))
                   : b.getIntegerType(8 * bytes);
}

/// The widest access that a range of `count` bytes always starts on.
static int64_t getAccessWidth(int64_t count) {
  return std::gcd(count, kVectorBytes);
}

Exprs gpugen::loadRowBytes(GpuEmitter &b, const Operand &operand, Expr row,
                           Expr first, int64_t count, bool isUnguarded) {
  const ComponentBuffer &component = operand.components.front();
  Expr start = operand.getRowAddress(component, row);
  auto loadAtWidth = [&](int64_t width, bool isGuarded) {
    Exprs values;
    for (int64_t offset = 0; offset < count; offset += width) {
      // Clamping the offset needs no branch.
      Expr byte = first + offset;
      Expr at = isGuarded ? min(byte, component.rowBytes - width) : byte;
      Expr loaded =
          b.load(getAccessType(b, width), start + operand.getByteOffset(at));
      for (int64_t word = 0; word < std::max<int64_t>(loaded.lanes(), 1);
           ++word) {
        Expr value =
            (loaded.lanes() ? loaded[word] : loaded).convert(b.getI32Type());
        values.push_back(isGuarded ? select(byte < component.rowBytes, value, 0)
                                   : value);
      }
    }
    return b.toVector(packWords(values, 8 * std::min<int64_t>(width, 4)));
  };
  int64_t wide = getAccessWidth(count);
  if (operand.layout.hasPanels())
    wide = std::min(wide, Layout::kWordBytes);
  if (isUnguarded)
    return loadAtWidth(wide, false).unpack();
  int64_t narrow = operand.format ? 1 : operand.bits() / 8;
  Expr words = b.emitIfElse(
      b.isAligned(component.data, component.rowBytes, wide) &
          (first + count <= component.rowBytes),
      [&] { return loadAtWidth(wide, false); },
      [&] { return loadAtWidth(narrow, true); });
  return words.unpack();
}

void gpugen::storeRowBytes(GpuEmitter &b, Expr data, Expr rowBytes, Expr row,
                           Expr first, ArrayRef<Expr> words, int64_t count,
                           bool isUnguarded) {
  Expr start = data + (row * rowBytes + first);
  auto storeAccess = [&](int64_t offset, int64_t width) {
    b.store(width > 4 ? b.toVector(words.slice(offset / 4, width / 4))
                      : (words[offset / 4] >> offset % 4 * 8)
                            .convert(getAccessType(b, width)),
            start + offset);
  };
  int64_t wide = getAccessWidth(count);
  auto storeUnguarded = [&] {
    for (int64_t offset = 0; offset < count; offset += wide)
      storeAccess(offset, wide);
  };
  if (isUnguarded)
    return storeUnguarded();
  b.ifThen(b.isAligned(data, rowBytes, wide) & (first + count <= rowBytes),
           storeUnguarded, [&] {
             for (int64_t offset = 0; offset < count; ++offset)
               b.ifThen(first + offset < rowBytes,
                        [&] { storeAccess(offset, 1); });
           });
}

Exprs gpugen::loadVector(GpuEmitter &b, const Operand &operand, Expr row,
                         Expr k) {
  // Eight elements have as many bytes as one has bits.
  return loadRowBytes(b, operand, row, k / kElementsPerThread * operand.bits(),
                      operand.bits());
}

Expr gpugen::loadVectorScale(const Operand &operand, Expr row, Expr k) {
  return operand.loadScaleCode(
      operand.getRowAddress(operand.components[1], row),
      min(k, operand.sizeK - 1));
}
