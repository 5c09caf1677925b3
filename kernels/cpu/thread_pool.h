#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace ingot::cpu {

// Unlike std::thread::hardware_concurrency, this respects taskset, a scheduler's allocation and
// a container's quota.
int usable_cores();

class ThreadPool {
 public:
  // 0 means usable_cores(). Throws OutOfMemory if the threads cannot start.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return size_; }

  // Calls `job` with 0 to count - 1 in any order, and rethrows the first exception. Split work by
  // its shape and never by `size()`, so that results do not depend on the thread count.
  void for_each(int64_t count, const std::function<void(int64_t)>& job);

 private:
  class Helpers;

  int size_;
  std::unique_ptr<Helpers> helpers_;
};

}  // namespace ingot::cpu
