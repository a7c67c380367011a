//===- RuntimeTest.cpp - The thread pool ----------------------------------===//

#include "mxq/Runtime/ExternalMemory.h"
#include "mxq/Runtime/Interrupt.h"
#include "mxq/Runtime/TensorMap.h"
#include "mxq/Runtime/ThreadPool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <gtest/gtest.h>
#include <thread>

using namespace mxq::runtime;

static bool runsEachTaskOnce(int64_t count) {
  std::vector<int> runs(count);
  Status status = parallelFor(
      [](void *captures, int64_t i) { ++static_cast<int *>(captures)[i]; },
      runs.data(), count);
  return status && std::count(runs.begin(), runs.end(), 1) == count;
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (int threads : {1, 5, 2}) {
    setNumThreads(threads);
    for (int64_t count = 0; count < 300; ++count)
      ASSERT_TRUE(runsEachTaskOnce(count)) << threads << " " << count;
  }
}

TEST(ThreadPool, StopsWhenItIsInterrupted) {
  auto sleep = [](void *, int64_t) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  };
  setNumThreads(3);
  setInterruptCheck([] { return true; });
  Status status = parallelFor(sleep, nullptr, 1 << 20);
  EXPECT_TRUE(!status && status.error().code == MxqStatusInterrupted);
  setInterruptCheck(nullptr);
  EXPECT_TRUE(runsEachTaskOnce(100));
}

TEST(ThreadPool, SupportsConcurrentCallers) {
  setNumThreads(3);
  std::atomic<int> failures = 0;
  auto caller = [&] {
    for (int i = 0; i < 500; ++i)
      failures += runsEachTaskOnce(64) ? 0 : 1;
  };
  std::thread other(caller);
  caller();
  other.join();
  EXPECT_EQ(failures, 0);
}

/// Two tasks that wait for each other finish only on two threads.
static void runBarrierTasks() {
  std::atomic<int> arrived = 0;
  auto wait = [](void *captures, int64_t) {
    auto &count = *static_cast<std::atomic<int> *>(captures);
    for (++count; count < 2;)
      std::this_thread::yield();
  };
  EXPECT_TRUE(parallelFor(wait, &arrived, 2));
}

TEST(ThreadPoolDeathTest, WakesSleepingWorkersAndRestartsAfterFork) {
  setNumThreads(2);
  auto runTwice = [] {
    constexpr int kTimeoutSeconds = 60;
    alarm(kTimeoutSeconds);
    runBarrierTasks();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    runBarrierTasks();
    std::_Exit(0);
  };
  ASSERT_TRUE(runsEachTaskOnce(64));
  EXPECT_EXIT(runTwice(), testing::ExitedWithCode(0), "");
}

TEST(ExternalMemory, ReleasesHandleAfterLastAlias) {
  int releaseCount = 0;
  char data[2];
  std::shared_ptr<void> alias(
      adoptExternalBlock(data, &releaseCount,
                         [](void *count) { ++*static_cast<int *>(count); }),
      data + 1);
  EXPECT_EQ(getExternalHandle(alias), &releaseCount);
  EXPECT_EQ(getExternalHandle(std::make_shared<int>()), nullptr);
  EXPECT_EQ(releaseCount, 0);
  alias.reset();
  EXPECT_EQ(releaseCount, 1);
}

TEST(TensorMap, ChecksTheLimitsOfTheDriver) {
  using mxq::runtime::TensorMap;
  alignas(32) char data[64];
  const TensorMap valid{TensorMap::SixBits, true,       data,
                        {256, 5, 1},        {192, 960}, {128, 8, 1}};
  EXPECT_TRUE(valid.verify());
  auto getErrorAfter = [&](auto change) {
    TensorMap map = valid;
    change(map);
    Status status = map.verify();
    return status ? "" : status.error().message;
  };
  auto expectError = [&](const char *substring, auto change) {
    EXPECT_NE(getErrorAfter(change).find(substring), std::string::npos)
        << substring;
  };
  expectError("at most 2^31",
              [](TensorMap &map) { map.sizes[1] = (1LL << 31) + 1; });
  expectError("2^40", [](TensorMap &map) { map.strides[1] = 1LL << 40; });
  expectError("32 bytes", [](TensorMap &map) { map.data += 16; });
  expectError("32 bytes", [](TensorMap &map) { map.strides[0] = 208; });
  expectError("box sizes", [](TensorMap &map) { map.box[1] = 257; });
  expectError("sizes[0] a multiple of 128",
              [](TensorMap &map) { map.sizes[0] = 192; });
}

TEST(ThreadPool, RespectsTheQuotaOfAContainer) {
  namespace fs = std::filesystem;
  fs::path root =
      fs::path(testing::TempDir()) / ("mxq-" + std::to_string(getpid()));
  auto write = [&](const char *path, const char *text) {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  auto count = [&] { return mxq::runtime::countUsableCpus(root); };
  int affinityCount = count();
  write("proc/self/cgroup", "4:cpu,cpuacct:/old\n0::/outer/inner\n");
  write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/cpu,cpuacct/old/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu,cpuacct/old/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(count(), affinityCount);
  write("sys/fs/cgroup/outer/cpu.max", "50000 100000\n");
  EXPECT_EQ(count(), 1);
  write("sys/fs/cgroup/outer/cpu.max", "150000 100000\n");
  EXPECT_EQ(count(), std::min(affinityCount, 2));
  write("sys/fs/cgroup/cpu,cpuacct/old/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(count(), 1);
  fs::remove_all(root);
}
