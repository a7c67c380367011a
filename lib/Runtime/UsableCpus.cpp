//===- UsableCpus.cpp - How many CPUs the process may use -----------------===//

#include "mxq/Runtime/ThreadPool.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sched.h>

using Path = std::filesystem::path;

/// Version 2 has both numbers in one file, and "max" for no quota. Version 1
/// has -1.
static int64_t readQuota(const Path &group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : INT64_MAX;
}

int mxq::runtime::countUsableCpus(const std::string &root) {
  cpu_set_t cpus;
  int64_t count = sched_getaffinity(0, sizeof(cpus), &cpus) ? kMaxThreads
                                                            : CPU_COUNT(&cpus);
  std::ifstream groups(Path(root) / "proc/self/cgroup");
  // A line is `number:controllers:path`. Each ancestor's quota holds too.
  for (std::string number, controllers, path;
       std::getline(groups, number, ':') &&
       std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    Path group = Path(root) / "sys/fs/cgroup" / controllers;
    for (const Path &step : Path(path)) {
      group /= step.relative_path();
      count = std::min(count, readQuota(group));
    }
  }
  return static_cast<int>(count);
}
