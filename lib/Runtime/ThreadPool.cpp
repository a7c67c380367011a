//===- ThreadPool.cpp - The threads that run kernels ----------------------===//

#include "mxq/Runtime/ThreadPool.h"

#include "mxq/Runtime/FloatMode.h"
#include "mxq/Runtime/Interrupt.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <pthread.h>
#include <thread>

using namespace mxq::runtime;

/// Long enough to span the gap between two layers of a model, since waking a
/// thread can cost as much as a layer.
static constexpr std::chrono::microseconds kSpinTime(300);

/// Polls `isDone`, but only for `kSpinTime`. Yielding costs little on a free
/// core, and on a shared one lets the thread that is waited for run.
template <typename Condition>
static bool spinUntil(Condition isDone) {
  auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!isDone()) {
    if (std::chrono::steady_clock::now() > deadline)
      return false;
    std::this_thread::yield();
  }
  return true;
}

namespace {

/// One call's tasks. Threads claim index ranges that shrink towards the end
/// (guided scheduling), so that each streams through memory and all finish
/// together. The range size is capped, since tasks may differ in cost.
struct Job {
  Task task;
  void *captures;
  int64_t count;
  int64_t threads;
  std::atomic<int64_t> nextIndex{0};
  std::atomic<bool> isStopped{false};

  void runTask(int64_t index) {
    if (!isStopped && shouldStop())
      isStopped = true;
    if (!isStopped)
      task(captures, index);
  }

  void runAvailableTasks() {
    int64_t begin = nextIndex.load();
    while (begin < count) {
      int64_t end =
          begin + std::max<int64_t>(
                      std::min(count - begin, count / 8) / (2 * threads), 1);
      if (!nextIndex.compare_exchange_weak(begin, end))
        continue;
      for (; begin < end; ++begin)
        runTask(begin);
    }
  }
};

/// Workers live as long as the process, so a pool is never destroyed.
class Pool {
public:
  /// Returns false, having done nothing, if another call is using the pool.
  bool tryRun(Job &job) {
    if (isBusy.exchange(true))
      return false;
    startWorkers(job.threads - 1);
    currentJob = &job;
    publishJob(job.threads - 1);
    job.runAvailableTasks();
    // Only the workers that have joined by now are waited for.
    int64_t joinedCount = job.threads - 1 - availableWorkerSlots.exchange(0);
    while (finishedCount != joinedCount)
      std::this_thread::yield();
    finishedCount = 0;
    isBusy = false;
    return true;
  }

private:
  void startWorkers(int64_t count) {
    auto main = [](void *pool) -> void * {
      static_cast<Pool *>(pool)->runWorker();
    };
    // If `pthread_create` fails, the job runs on fewer threads.
    pthread_t thread;
    for (; workerCount < count && !pthread_create(&thread, nullptr, main, this);
         ++workerCount)
      pthread_detach(thread);
  }

  void publishJob(int64_t count) {
    availableWorkerSlots = count;
    int64_t sleeping = sleepingCount;
    int64_t wakeCount = std::min(count - (workerCount - sleeping), sleeping);
    if (wakeCount <= 0)
      return;
    std::lock_guard<std::mutex> lock(sleepMutex);
    for (; wakeCount > 0; --wakeCount)
      wakeUp.notify_one();
  }

  bool tryAcquireWorkerSlot() {
    int64_t slotCount = availableWorkerSlots;
    return slotCount > 0 && availableWorkerSlots.compare_exchange_strong(
                                slotCount, slotCount - 1);
  }

  [[noreturn]] void runWorker() {
    DefaultFloatMode mode;
    while (true) {
      if (spinUntil([&] { return tryAcquireWorkerSlot(); })) {
        currentJob->runAvailableTasks();
        ++finishedCount;
        continue;
      }
      std::unique_lock<std::mutex> lock(sleepMutex);
      ++sleepingCount;
      // Waking too late for one job still means spinning for the next.
      if (availableWorkerSlots == 0)
        wakeUp.wait(lock);
      --sleepingCount;
    }
  }

  /// Not a mutex, since an interrupt check may make a call of its own.
  std::atomic<bool> isBusy{false};
  int64_t workerCount = 0;
  Job *currentJob = nullptr;
  /// How many more workers may join the current job, and how many have left it.
  std::atomic<int64_t> availableWorkerSlots{0};
  std::atomic<int64_t> finishedCount{0};

  std::mutex sleepMutex;
  std::condition_variable wakeUp;
  std::atomic<int64_t> sleepingCount{0};
};

} // namespace

/// The pointee is never freed, since a call may be reading it.
static std::atomic<const Threads *> borrowedThreads = nullptr;

static Pool &getPool() {
  static Pool *pool = [] {
    // The child of a fork has none of the workers, so it resets the pool.
    pthread_atfork(nullptr, nullptr, [] {
      new (&getPool()) Pool;
      borrowedThreads = nullptr;
    });
    return new Pool;
  }();
  return *pool;
}

void mxq::runtime::borrowThreads(Threads host) {
  getPool(); // For its handler of forks.
  borrowedThreads = host.parallelFor ? new Threads(host) : nullptr;
}

static std::atomic<int> &getThreadLimit() {
  static std::atomic<int> limit = std::min(countUsableCpus("/"), kMaxThreads);
  return limit;
}

int mxq::runtime::getNumThreads() { return getThreadLimit(); }

void mxq::runtime::setNumThreads(int count) {
  getThreadLimit() = std::clamp(count, 1, kMaxThreads);
}

/// The host's threads may flush subnormals.
static void runTaskOnHostThread(void *shared, int64_t index) {
  DefaultFloatMode mode;
  static_cast<Job *>(shared)->runTask(index);
}

static void runJobOnHostThread(void *job, int64_t) {
  DefaultFloatMode mode;
  static_cast<Job *>(job)->runAvailableTasks();
}

static void dispatchJob(Job &job, Threads host) {
  if (host.parallelFor && job.count > 1)
    return host.parallelFor(host.pool, runTaskOnHostThread, &job, job.count);
  if (const Threads *hostThreads = borrowedThreads;
      hostThreads && job.threads > 1)
    return hostThreads->parallelFor(hostThreads->pool, runJobOnHostThread, &job,
                                    job.threads);
  if (job.threads > 1 && getPool().tryRun(job))
    return;
  for (int64_t index = 0; index < job.count; ++index)
    job.runTask(index);
}

Status mxq::runtime::parallelFor(Task task, void *captures, int64_t count,
                                 Threads host) {
  Job job{task, captures, count, std::min<int64_t>(getNumThreads(), count)};
  dispatchJob(job, host);
  return job.isStopped ? makeInterruptedError() : Status();
}
