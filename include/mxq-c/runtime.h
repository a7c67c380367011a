/*===- runtime.h - What compiled functions take and return --------*- C -*-===*/

#ifndef MXQ_C_RUNTIME_H
#define MXQ_C_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MXQ_MAX_RANK 8

typedef enum MxqStatus {
  MxqStatusOk,
  /// Such as a size that does not fit the others.
  MxqStatusBadValue,
  MxqStatusBadType,
  MxqStatusOutOfMemory,
  /// A program compiled with `check` disagreed with the scalar reference.
  MxqStatusWrongResult,
  /// There is no usable GPU, its driver failed, or the simulator found a fault.
  MxqStatusDeviceFailure,
  /// This processor lacks an instruction that the library was compiled for.
  MxqStatusWrongCpu,
  /// The weights were prepared for another format, target or release.
  MxqStatusWrongLayout,
  /// The check of `mxqSetInterruptCheck` stopped the call.
  MxqStatusInterrupted,
} MxqStatus;

typedef void (*MxqTask)(void *captures, int64_t index);
/// Runs `task` once for each index below `count`, on any threads, and waits.
typedef void (*MxqParallelFor)(void *pool, MxqTask task, void *captures,
                               int64_t count);

/// How a function of a library runs. Zeros, or no context, give the defaults.
/// One call at a time may use it.
typedef struct MxqContext {
  /// For a GPU: its ordinal, and the CUDA or HIP stream that takes the work.
  int device;
  void *stream;
  /// Scratch memory on that device, aligned to 256 bytes. Without any, the
  /// call allocates its own.
  void *workspace;
  size_t workspaceBytes;
  /// Without one, the library uses threads of its own.
  MxqParallelFor parallelFor;
  void *pool;

  /// After a call that succeeded, the workspace that those sizes need.
  size_t workspaceNeeded;
  /// After one that failed, the reason.
  char error[256];
} MxqContext;

/// Weights that are packed for one target. To store them, save every field but
/// `owner`, and the bytes that `parts` point to.
typedef struct MxqPrepared {
  /// Stands for the format, the layout and its version.
  uint64_t layout;
  int64_t sizes[MXQ_MAX_RANK];
  void *parts[3];
  size_t bytes[3];
  /// Null unless the library allocated the parts.
  void *owner;
} MxqPrepared;

#endif // MXQ_C_RUNTIME_H
