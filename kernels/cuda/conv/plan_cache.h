// Remembers on disk which candidate won for each shape. Entries are hints: one that is missing,
// torn or no longer offered only means that the shape is timed again.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace ingot::cuda {

class PlanCache {
 public:
  // An empty path remembers nothing.
  explicit PlanCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::string find(const std::string& shape) const {
    std::string winner;
    if (!folder_.empty()) std::ifstream(folder_ / shape) >> winner;
    return winner;
  }

  void forget(const std::string& shape) const {
    std::error_code ignored;
    if (!folder_.empty()) std::filesystem::remove(folder_ / shape, ignored);
  }

  // A file for each shape lets any number of runs share the folder without a lock.
  void remember(const std::string& shape, const std::string& winner) const {
    if (folder_.empty()) return;
    std::error_code ignored;
    std::filesystem::create_directories(folder_, ignored);
    const auto partial = folder_ / (shape + "." + std::to_string(gettid()));
    std::ofstream(partial) << winner << '\n';
    std::filesystem::rename(partial, folder_ / shape, ignored);
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace ingot::cuda
