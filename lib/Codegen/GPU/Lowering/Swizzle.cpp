//===- Swizzle.cpp - Conflict-free layouts of shared memory ---------------===//
//
// Each lane reads 16 bytes, so the lanes that are served together must cover
// all the banks.
//
//===----------------------------------------------------------------------===//

#include "Patterns.h"

using namespace mlir;
using namespace mxq;
using namespace mxq::gpugen;

/// Two bits for each word of a group, which differ among the words that the
/// lanes of a lane group load at once.
static uint64_t colorWords(int64_t bits) {
  SmallVector<int> colors(bits, -1);
  uint64_t packed = 0;
  for (int64_t load = 0; load < countWordsPerSlice(bits); ++load) {
    auto words =
        llvm::map_to_vector(llvm::seq(kSliceCount), [&](int64_t slice) {
          return getWordOfSlice(slice, load, bits);
        });
    auto isUsed = [&](int color) {
      return llvm::any_of(words,
                          [&](int64_t word) { return colors[word] == color; });
    };
    for (int64_t word : words) {
      if (colors[word] >= 0)
        continue;
      colors[word] = *llvm::find_if_not(llvm::seq<int>(kSliceCount), isUsed);
      packed |= static_cast<uint64_t>(colors[word]) << 2 * word;
    }
  }
  return packed;
}

Expr gpugen::swizzleLhs(const GemmConfig &config, Expr row, Expr vector) {
  if (config.getAtom().hasAdjacentLanes() && !config.usesTma())
    return vector ^ row % 2 * kSliceCount;
  int64_t rowsPerBankCycle = config.target.bankCount * 4 / kStageRowBytes;
  return vector ^ row / rowsPerBankCycle % (kStageRowBytes / kVectorBytes);
}

Expr gpugen::swizzleWeights(const GemmConfig &config, Expr row, Expr vector) {
  if (config.usesTma())
    return swizzleLhs(config, row, vector);
  // Lanes that are served together are then in different groups.
  if (!config.getAtom().hasAdjacentLanes())
    return vector;
  int64_t bits = getElementBits(config.rhs);
  Expr colors = row.emitter().index(colorWords(bits));
  return vector ^ ((colors >> row % bits * 2) & 3) * 2;
}
