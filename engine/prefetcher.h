// Loads the data of upcoming steps on other threads, while the device runs the current step.
#pragma once

#include <functional>
#include <future>
#include <map>

namespace ingot {

template <class Data>
class Prefetcher {
 public:
  using Job = std::function<Data()>;

  // `job_for` is called on the thread that calls `take`.
  Prefetcher(int steps_ahead, std::function<Job(int64_t step)> job_for)
      : steps_ahead_(steps_ahead), job_for_(std::move(job_for)) {}

  // Waits for the step's data. On return, only the next `steps_ahead` steps have running jobs.
  Data take(int64_t step) {
    if (pending_.empty() || pending_.begin()->first != step) pending_.clear();
    for (int64_t later = step; later <= step + steps_ahead_; ++later) {
      if (!pending_.contains(later))
        pending_[later] = std::async(std::launch::async, job_for_(later));
    }
    return pending_.extract(step).mapped().get();
  }

 private:
  int steps_ahead_;
  std::function<Job(int64_t)> job_for_;
  std::map<int64_t, std::future<Data>> pending_;
};

}  // namespace ingot
