//===- ThreadPool.h - The threads that run kernels --------------*- C++ -*-===//

#ifndef MXQ_RUNTIME_THREADPOOL_H
#define MXQ_RUNTIME_THREADPOOL_H

#include "mxq/Runtime/Status.h"

#include <cstdint>
#include <string>

namespace mxq::runtime {

constexpr int kMaxThreads = 1024;

using Task = MxqTask;

/// A host's own threads. If `parallelFor` is null, mxq's pool is used.
struct Threads {
  MxqParallelFor parallelFor = nullptr;
  void *pool = nullptr;
};

/// Runs `task` for each index below `count`, and waits. The calling thread
/// participates, and runs all tasks if the pool is busy. It fails only if
/// it is interrupted, and has then skipped tasks.
Status parallelFor(Task task, void *captures, int64_t count, Threads host = {});

/// Runs all later calls on the threads of `host`, with one task for each
/// thread. An empty `host`, or a fork, restores mxq's pool.
void borrowThreads(Threads host);

/// The maximum number of threads for one call, its own included. The default is
/// the number of CPUs that the process may run on.
int getNumThreads();
void setNumThreads(int count);

/// The minimum of the affinity mask's CPU count and the cgroup quotas in the
/// file system at `root`.
int countUsableCpus(const std::string &root);

} // namespace mxq::runtime

#endif // MXQ_RUNTIME_THREADPOOL_H
