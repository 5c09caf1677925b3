// Makes the data of the coming steps on other threads, while the device works on this one.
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

  // On return, jobs are at work only for the `steps_ahead` steps after this one.
  Data take(int64_t step) {
    if (coming_.empty() || coming_.begin()->first != step) coming_.clear();
    for (int64_t later = step; later <= step + steps_ahead_; ++later) {
      if (!coming_.contains(later))
        coming_[later] = std::async(std::launch::async, job_for_(later));
    }
    return coming_.extract(step).mapped().get();
  }

 private:
  int steps_ahead_;
  std::function<Job(int64_t)> job_for_;
  std::map<int64_t, std::future<Data>> coming_;
};

}  // namespace ingot
