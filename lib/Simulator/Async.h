//===- Async.h - NVIDIA's asynchronous instructions -------------*- C++ -*-===//

#ifndef MXQ_LIB_SIMULATOR_ASYNC_H
#define MXQ_LIB_SIMULATOR_ASYNC_H

#include "Models.h"

namespace mxq::simulator {

/// Barriers, clusters, TMA, and through the other two, the tensor cores.
std::optional<Model> findAsyncModel(llvm::StringRef intrinsic, int capability);
std::optional<Model> findWgmmaModel(llvm::StringRef name);
std::optional<Model> findTcgen05Model(llvm::StringRef name);

/// One arrival that knows `known`. If it is made by another agent than a
/// thread, the barrier must have been fenced.
void arrive(Block &block, const Site &site, const Thread &thread, char *pointer,
            const VectorClock &known, bool isAsynchronous);

/// A matrix in shared memory, with K along its rows.
struct MatrixDescriptor {
  static MatrixDescriptor ofWgmma(uint64_t bits);
  /// Nothing if it lacks the version that `tcgen05` wants.
  static std::optional<MatrixDescriptor> ofTcgen05(uint64_t bits);

  size_t locate(unsigned row, unsigned byte) const;

  size_t start;
  size_t leadingBytes;
  size_t strideBytes;
  /// Zero without a swizzle.
  size_t swizzleBytes;
};

/// The 32 bytes of a row that one instruction takes, padded to `readBits`.
using RowBytes = std::array<char, 34>;

/// An asynchronous read of `chunks` of each of `rows`. Empty if it is reported.
std::vector<RowBytes> readMatrix(Block &block, const Site &site,
                                 const Thread &thread, const VectorClock &known,
                                 OrderedMemory &shared,
                                 const MatrixDescriptor &matrix, unsigned rows,
                                 unsigned chunks = 2);

/// The fields of a block-scaled `tcgen05.mma`, for A and then for B.
struct InstructionDescriptor {
  explicit InstructionDescriptor(uint32_t bits);

  /// Empty if the code means nothing for this kind.
  llvm::StringRef getElement(int side, bool isFp4Kind) const;

  unsigned types[2];
  unsigned scaleBytes[2];
  unsigned sizes[2];
  bool hasE8M0Scales;
  bool hasOtherBits;
};

} // namespace mxq::simulator

#endif // MXQ_LIB_SIMULATOR_ASYNC_H
