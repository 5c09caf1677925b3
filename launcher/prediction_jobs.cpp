#include "launcher/prediction_jobs.h"

#include <future>

#include "io/console.h"

namespace ingot {

void run_jobs(const Prediction& prediction, const std::function<void(const Json&)>& report) {
  make_folder(prediction.folder);
  remove_partial_files(prediction.folder, kAbandonedAfter);
  const std::vector<PredictionJob>& jobs = prediction.jobs;
  Json outcomes = Json::array();
  Progress progress("case", std::ssize(jobs));
  size_t failures = 0;
  bool only_bad_input = true;
  // `ran` rethrows any failure of the job's `read` or `run`.
  const auto finish = [&](const PredictionJob& job, std::future<fs::path> ran) {
    Json& outcome = outcomes.emplace_back(Json{{"name", job.name}});
    try {
      const fs::path path = ran.get();
      if (job.write) job.write();
      note("{}: {} {}", job.name, job.is_finished ? "kept the finished" : "wrote", path.string());
      outcome.update({{"status", job.is_finished ? "kept" : "written"}, {"output", path.string()}});
      if (job.details && report) outcome.update(job.details());
    } catch (const std::exception& error) {
      note("{}: failed: {}", job.name, error.what());
      outcome.update({{"status", "failed"}, {"error", error.what()}});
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
  if (report) report(outcomes);
  if (prediction.finish) prediction.finish();
  if (failures == 0) return;
  const std::string summary = fmt::format("{} of {} cases failed", failures, jobs.size());
  if (only_bad_input) throw InputError(summary);
  throw std::runtime_error(summary);
}

}  // namespace ingot
