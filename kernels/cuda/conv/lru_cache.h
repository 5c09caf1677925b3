#pragma once

#include <list>
#include <map>
#include <string>

namespace ingot::cuda {

// Holds the `capacity` values that were used last.
template <class Value>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  // `make` gives the value if it is missing, and may itself use the cache.
  Value get(const std::string& key, const auto& make) {
    if (const auto found = places_.find(key); found != places_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
      return entries_.front().second;
    }
    Value value = make();
    places_[key] = entries_.emplace(entries_.begin(), key, value);
    if (entries_.size() > capacity_) {
      places_.erase(entries_.back().first);
      entries_.pop_back();
    }
    return value;
  }

 private:
  using Entries = std::list<std::pair<std::string, Value>>;  // the newest first

  size_t capacity_;
  Entries entries_;
  std::map<std::string, typename Entries::iterator> places_;
};

}  // namespace ingot::cuda
