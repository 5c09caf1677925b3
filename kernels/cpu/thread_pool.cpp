#include "kernels/cpu/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <latch>
#include <mutex>
#include <unsupported/Eigen/CXX11/ThreadPool>

namespace ingot::cpu {
namespace {

struct Batch {
  Batch(int64_t jobs, int helpers) : count(jobs), helpers_done(helpers) {}

  void drain(const std::function<void(int64_t)>& job) {
    try {
      for (int64_t i = next++; i < count; i = next++) job(i);
    } catch (...) {
      next = count;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  }

  int64_t count;
  std::atomic<int64_t> next = 0;
  std::latch helpers_done;
  std::once_flag failed;
  std::exception_ptr failure;
};

}  // namespace

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

struct ThreadPool::Workers : Eigen::ThreadPool {
  using Eigen::ThreadPool::ThreadPoolTempl;
};

ThreadPool::ThreadPool(int threads) : size_(threads > 0 ? threads : usable_cores()) {
  if (size_ > 1) workers_ = std::make_unique<Workers>(size_ - 1);
}

ThreadPool::~ThreadPool() = default;

void ThreadPool::for_each(int64_t count, const std::function<void(int64_t)>& job) {
  const int helpers = int(std::clamp<int64_t>(count, 1, size_)) - 1;
  // Shared, because a helper is still inside count_down when the wait below ends.
  const auto batch = std::make_shared<Batch>(count, helpers);
  for (int i = 0; i < helpers; ++i) {
    workers_->Schedule([batch, &job] {
      batch->drain(job);
      batch->helpers_done.count_down();
    });
  }
  batch->drain(job);
  batch->helpers_done.wait();
  if (batch->failure) std::rethrow_exception(batch->failure);
}

}  // namespace ingot::cpu
