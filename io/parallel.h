#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace ingot {

// Calls `visit` for each index, on several threads. Returns the lines of all the InputErrors that
// it throws, in index order.
std::vector<std::string> parallel_check(int64_t count, const std::function<void(int64_t)>& visit);

}  // namespace ingot
