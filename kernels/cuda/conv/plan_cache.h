// The planner's two caches: built plans in memory, and the names of the fastest plans on disk.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <list>
#include <map>
#include <string>

namespace ingot::cuda {

template <class Value>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  // Calls `make` if the key is missing. `make` may itself use the cache.
  Value get(const std::string& key, const auto& make) {
    if (const auto found = index_.find(key); found != index_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
      return entries_.front().second;
    }
    Value value = make();
    index_[key] = entries_.emplace(entries_.begin(), key, value);
    if (entries_.size() > capacity_) {
      index_.erase(entries_.back().first);
      entries_.pop_back();
    }
    return value;
  }

 private:
  using Entries = std::list<std::pair<std::string, Value>>;  // most recently used first

  size_t capacity_;
  Entries entries_;
  std::map<std::string, typename Entries::iterator> index_;
};

// Stores on disk the name of the fastest candidate for each shape. Entries are only hints: if one
// is missing, truncated or no longer offered, the shape is timed again.
class PlanCache {
 public:
  // An empty path disables the cache.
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

  // One file per shape, renamed into place, lets concurrent runs share the folder without a lock.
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
