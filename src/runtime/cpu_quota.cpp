// How many CPUs this process may use.
#include <sched.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <thread>

#include "runtime/model.h"

namespace supple {
namespace {

/// The CPUs' worth of time that one cgroup allows, in either version's files.
int quota_in(const std::filesystem::path& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<int>(std::min(std::ceil(quota / period), 1e6)) : INT_MAX;
}

/// The tightest quota among this process's cgroups and their ancestors.
int cgroup_quota() {
  int quota = INT_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::filesystem::path own = line.substr(line.find(':', line.find(':') + 1) + 1);
    for (std::filesystem::path group = own.relative_path();; group = group.parent_path()) {
      quota = std::min({quota, quota_in("/sys/fs/cgroup" / group), quota_in("/sys/fs/cgroup/cpu" / group)});
      if (group.empty()) break;
    }
  }
  return quota;
}

}  // namespace

int available_threads() {
  cpu_set_t allowed;
  const int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(std::min(count, cgroup_quota()), 1);
}

}  // namespace supple
