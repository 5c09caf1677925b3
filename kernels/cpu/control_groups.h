// The limits that a container or a batch system puts on this process.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

namespace ingot::cpu {

// The folders of its control group, of version 2, and of those above it. Their limits all apply.
std::vector<std::filesystem::path> control_groups();

// The least quota of processor time among them, in whole cores, or `otherwise` if that is less.
int cores_in_quota(std::span<const std::filesystem::path> groups, int otherwise);

}  // namespace ingot::cpu
