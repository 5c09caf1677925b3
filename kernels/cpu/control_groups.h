// Reads the cgroup limits that a container or a batch system puts on this process.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

namespace ingot::cpu {

// Returns the folders of this process's cgroup (v2) and of its ancestors, whose limits all apply.
std::vector<std::filesystem::path> control_groups();

// Returns the smallest CPU quota of `groups`, rounded up to whole cores and capped at `otherwise`.
int cores_in_quota(std::span<const std::filesystem::path> groups, int otherwise);

}  // namespace ingot::cpu
