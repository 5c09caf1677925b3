#include "launcher/prediction_jobs.h"

#include <future>

#include "io/console.h"

namespace ingot {

void run_jobs(const std::vector<PredictionJob>& jobs) {
  Progress progress("case", std::ssize(jobs));
  size_t failures = 0;
  bool only_bad_input = true;
  // `ran` rethrows any failure of the job's `read` or `run`.
  const auto finish = [&](const PredictionJob& job, std::future<fs::path> ran) {
    try {
      const fs::path path = ran.get();
      if (job.write) job.write();
      note("{}: wrote {}", job.name, path.string());
    } catch (const std::exception& error) {
      note("{}: failed: {}", job.name, error.what());
      ++failures;
      only_bad_input = only_bad_input && dynamic_cast<const InputError*>(&error);
    }
    progress.advance();
  };
  const auto start_reading = [&](size_t index) {
    return std::async(std::launch::async, [&jobs, index] {
      if (index < jobs.size() && jobs[index].read) jobs[index].read();
    });
  };
  std::future<void> reading = start_reading(0);
  std::future<void> writing;
  for (size_t i = 0; i < jobs.size(); ++i) {
    reading.wait();
    std::future<void> read = std::exchange(reading, start_reading(i + 1));
    std::future<fs::path> ran = std::async(std::launch::deferred, [&] {
      read.get();
      return jobs[i].run();
    });
    ran.wait();
    if (writing.valid()) writing.get();
    writing = std::async(std::launch::async, finish, std::cref(jobs[i]), std::move(ran));
  }
  if (writing.valid()) writing.get();
  if (failures == 0) return;
  const std::string summary = fmt::format("{} of {} cases failed", failures, jobs.size());
  if (only_bad_input) throw InputError(summary);
  throw std::runtime_error(summary);
}

}  // namespace ingot
