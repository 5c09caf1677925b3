#include "kernels/cpu/thread_pool.h"

#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "kernels/core/device.h"
#include "kernels/cpu/control_groups.h"

namespace ingot::cpu {
namespace {

struct Batch {
  void drain() {
    try {
      for (int64_t i = next++; i < count; i = next++) job(i);
    } catch (...) {
      next = count;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  }

  const std::function<void(int64_t)>& job;
  int64_t count;
  std::atomic<int64_t> next = 0;
  std::once_flag failed = {};
  std::exception_ptr failure = {};
};

// Spins briefly before sleeping, because a wake-up takes longer than many kernels and the next
// kernel usually comes soon. Yielding leaves the core to any other thread that needs it.
template <class T>
void wait_for_change(const std::atomic<T>& value, T old) {
  const auto spin_until = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  while (value == old && std::chrono::steady_clock::now() < spin_until) std::this_thread::yield();
  value.wait(old);
}

}  // namespace

int usable_cores() {
  cpu_set_t cores;
  const int allowed = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
  return cores_in_quota(control_groups(), allowed);
}

// OpenMP's and Eigen's pools abort or hang if a thread cannot start, and hang in a forked child.
class ThreadPool::Helpers {
 public:
  ~Helpers() {
    stopping_ = true;
    wake_all();
    for (std::thread& thread : threads_) thread.join();
  }

  void add() {
    threads_.emplace_back([this] { serve(); });
  }
  // A forked child inherits the pool object, but not its threads.
  bool are_in_this_process() const { return getpid() == process_; }

  // The caller runs jobs too, and does not wait for helpers that wake too late to take one.
  void run_batch(Batch& batch) {
    if (busy_.exchange(true)) return batch.drain();  // a nested or concurrent call runs serially
    batch_ = &batch;
    wake_all();
    batch.drain();
    batch_ = nullptr;
    for (int left = working_; left != 0; left = working_) wait_for_change(working_, left);
    busy_ = false;
  }

 private:
  void wake_all() {
    ++generation_;
    generation_.notify_all();
  }
  void serve() {
    for (unsigned seen = 0; !stopping_;) {
      wait_for_change(generation_, seen);
      seen = generation_;
      ++working_;
      if (Batch* batch = batch_) batch->drain();
      if (--working_ == 0) working_.notify_all();
    }
  }

  pid_t process_ = getpid();
  std::atomic<unsigned> generation_ = 0;
  std::atomic<Batch*> batch_ = nullptr;
  std::atomic<int> working_ = 0;
  std::atomic<bool> busy_ = false, stopping_ = false;
  std::vector<std::thread> threads_;
};

ThreadPool::ThreadPool(int threads)
    : size_(threads > 0 ? threads : usable_cores()), helpers_(std::make_unique<Helpers>()) {
  try {
    for (int i = 1; i < size_; ++i) helpers_->add();
  } catch (const std::system_error&) {
    throw OutOfMemory("the host cannot start " + std::to_string(size_) +
                      " threads (see run.threads)");
  }
}

ThreadPool::~ThreadPool() {
  if (!helpers_->are_in_this_process()) std::ignore = helpers_.release();
}

void ThreadPool::for_each(int64_t count, const std::function<void(int64_t)>& job) {
  Batch batch{job, count};
  if (count > 1 && size_ > 1 && helpers_->are_in_this_process()) {
    helpers_->run_batch(batch);
  } else {
    batch.drain();
  }
  if (batch.failure) std::rethrow_exception(batch.failure);
}

}  // namespace ingot::cpu
