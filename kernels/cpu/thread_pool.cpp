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

// Waking a thread takes longer than many a kernel, and the next kernel is seldom far off. Yielding
// leaves the core to whatever else wants it.
template <class T>
void wait_for_change(const std::atomic<T>& value, T old) {
  const auto patience = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  while (value == old && std::chrono::steady_clock::now() < patience) std::this_thread::yield();
  value.wait(old);
}

}  // namespace

int usable_cores() {
  cpu_set_t cores;
  const int allowed = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
  return cores_in_quota(control_groups(), allowed);
}

// Not Eigen's pool, which hangs if a thread cannot start, and in a forked child.
class ThreadPool::Helpers {
 public:
  Helpers() = default;
  Helpers(const Helpers&) = delete;
  Helpers& operator=(const Helpers&) = delete;
  ~Helpers() {
    ending_ = true;
    call();
    for (std::thread& thread : threads_) thread.join();
  }

  void add() {
    threads_.emplace_back([this] { serve(); });
  }
  // A forked child has the pool, but not its threads.
  bool are_in_this_process() const { return getpid() == process_; }

  // Helpers that wake too late to take a job are not waited for.
  void share(Batch& batch) {
    if (taken_.exchange(true)) return batch.drain();  // by a job of this pool, or another thread
    open_ = &batch;
    call();
    batch.drain();
    open_ = nullptr;
    for (int left = working_; left != 0; left = working_) wait_for_change(working_, left);
    taken_ = false;
  }

 private:
  void call() {
    ++calls_;
    calls_.notify_all();
  }
  void serve() {
    for (unsigned heard = 0; !ending_;) {
      wait_for_change(calls_, heard);
      heard = calls_;
      ++working_;
      if (Batch* batch = open_) batch->drain();
      if (--working_ == 0) working_.notify_all();
    }
  }

  pid_t process_ = getpid();
  std::atomic<unsigned> calls_ = 0;
  std::atomic<Batch*> open_ = nullptr;
  std::atomic<int> working_ = 0;
  std::atomic<bool> taken_ = false, ending_ = false;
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
    helpers_->share(batch);
  } else {
    batch.drain();
  }
  if (batch.failure) std::rethrow_exception(batch.failure);
}

}  // namespace ingot::cpu
