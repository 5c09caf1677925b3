#include "launcher/prediction_jobs.h"

#include <future>

#include "io/console.h"

namespace ingot {
namespace {

class JobReporter {
 public:
  explicit JobReporter(size_t jobs) : jobs_(jobs), progress_("case", int64_t(jobs)) {}

  // `ran` holds the failure of any earlier stage.
  void finish(const PredictionJob& job, std::future<fs::path> ran) {
    try {
      const fs::path path = ran.get();
      if (job.write) job.write();
      note("{}: wrote {}", job.name, path.string());
    } catch (const std::exception& error) {
      note("{}: failed: {}", job.name, error.what());
      ++failures_;
      only_bad_input_ = only_bad_input_ && dynamic_cast<const InputError*>(&error);
    }
    progress_.advance();
  }

  void conclude() const {
    if (failures_ == 0) return;
    const std::string summary = fmt::format("{} of {} cases failed", failures_, jobs_);
    if (only_bad_input_) throw InputError(summary);
    throw std::runtime_error(summary);
  }

 private:
  size_t jobs_, failures_ = 0;
  bool only_bad_input_ = true;
  Progress progress_;
};

}  // namespace

void run_jobs(const std::vector<PredictionJob>& jobs) {
  JobReporter reporter(jobs.size());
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
    writing = std::async(std::launch::async, &JobReporter::finish, &reporter, std::cref(jobs[i]),
                         std::move(ran));
  }
  if (writing.valid()) writing.get();
  reporter.conclude();
}

}  // namespace ingot
