//===- AsyncCopy.h - One thread's share of mxq.copy_stage -------*- C++ -*-===//

#ifndef MXQ_CODEGEN_GPU_ASYNCCOPY_H
#define MXQ_CODEGEN_GPU_ASYNCCOPY_H

#include "mxq/Codegen/GPU/GpuEmitter.h"

namespace mxq::gpugen {

/// One thread's copy of 4 or 16 bytes from global to shared memory. The lanes
/// of a warp fill consecutive bytes.
struct AsyncCopy {
  Expr getDestination() const { return warpDestination + lane * bytes; }
  /// Readable even if the copy is not valid.
  Expr getSource() const { return start + uniformOffset; }
  void ifActive(llvm::function_ref<void()> body) const {
    return isActive ? lane.emitter().ifThen(*isActive, body) : body();
  }

  /// Where the warp's first lane writes.
  Expr warpDestination;
  Expr lane;
  int64_t bytes;
  Expr start;
  /// These two are uniform. Only an unguarded copy has a base, and its source
  /// is within 2^31 bytes of that.
  Expr uniformOffset = 0;
  std::optional<Expr> base = {};
  /// For a guarded copy, which writes zeros where this is false.
  std::optional<Expr> isValid = {};
  /// Present if some threads have nothing to copy.
  std::optional<Expr> isActive = {};
};

llvm::SmallVector<AsyncCopy> listCopies(GpuEmitter &b, CopyStageOp op);
/// The number of a stage's copies that every thread executes.
int64_t countUnconditionalCopies(const GemmConfig &config);

} // namespace mxq::gpugen

#endif // MXQ_CODEGEN_GPU_ASYNCCOPY_H
