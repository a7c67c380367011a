//===- LibraryDescriptor.h - The ABI of a compiled library ------*- C++ -*-===//

#ifndef MXQ_RUNTIME_LIBRARYDESCRIPTOR_H
#define MXQ_RUNTIME_LIBRARYDESCRIPTOR_H

#include "mxq/Runtime/Device.h"

#include <atomic>

namespace mxq::runtime {

/// `MxqStatus (LibraryDescriptor *, MxqContext *, entry, slots, int64_t
/// returnsPrepared)` runs `entry(slots)`. If `returnsPrepared`, the call's
/// allocations outlive it, so they do not come from the workspace.
constexpr const char *kEnterSymbol = "mxq_enter";
/// `(const MxqPrepared *, const PreparedType *)` aborts the call unless they
/// match.
constexpr const char *kCheckPreparedSymbol = "mxq_check_prepared";
/// `(MxqPrepared *, void *block)` transfers `block` from the call to `owner`.
constexpr const char *kKeepSymbol = "mxq_keep";
/// `(MxqPrepared *)` frees the blocks of `owner`.
constexpr const char *kReleaseSymbol = "mxq_release_prepared";

/// What a function expects of an `MxqPrepared`. Generated code writes this
/// struct, so each field takes 8 bytes.
struct PreparedType {
  int64_t argumentIndex;
  uint64_t layout;
  int64_t alignment;
  size_t bytes[3];
  int64_t rank;
  int64_t sizes[MXQ_MAX_RANK];
};

/// A global of each library. The compiler writes this struct, so each field
/// takes 8 bytes.
struct LibraryDescriptor {
  struct State;

  /// These two are lists of names, separated by spaces.
  const char *cpuFeatures;
  const char *kernels;
  /// As in `DeviceCode`. A library for a CPU has an empty image.
  const char *image;
  int64_t imageBytes;
  int64_t sharedBytes;
  int64_t vendor;
  /// Created by the first call.
  std::atomic<State *> state;
};

} // namespace mxq::runtime

#endif // MXQ_RUNTIME_LIBRARYDESCRIPTOR_H
