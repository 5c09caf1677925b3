#include "kernels/cpu/control_groups.h"

#include <algorithm>
#include <fstream>

#include "kernels/core/portable.h"

namespace ingot::cpu {

std::vector<std::filesystem::path> control_groups() {
  std::vector<std::filesystem::path> folders;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::")) continue;
    std::filesystem::path folder = "/sys/fs/cgroup";
    for (const std::filesystem::path& part : std::filesystem::path(line.substr(3)))
      folders.push_back(folder /= part.relative_path());
  }
  return folders;
}

int cores_in_quota(std::span<const std::filesystem::path> groups, int otherwise) {
  int64_t cores = otherwise;
  for (const std::filesystem::path& group : groups) {
    int64_t quota = 0, period = 0;  // an unlimited quota reads "max", which fails to parse
    if (std::ifstream(group / "cpu.max") >> quota >> period)
      cores = std::min(cores, ceil_div(quota, period));
  }
  return int(cores);
}

}  // namespace ingot::cpu
