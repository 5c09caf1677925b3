#include "launcher/prediction_jobs.h"

#include <future>

#include "io/console.h"
#include "launcher/ranks.h"

namespace ingot {
namespace {

// Writes a job's result, and returns its outcome. `ran` rethrows any failure of its `read` or
// `run`.
Json finish_job(const PredictionJob& job, std::future<fs::path> ran, bool with_details,
                bool& only_bad_input) {
  Json outcome{{"name", job.name}};
  try {
    const fs::path path = ran.get();
    if (job.write) job.write();
    note("{}: {} {}", job.name, job.is_finished ? "kept the finished" : "wrote", path.string());
    outcome.update({{"status", job.is_finished ? "kept" : "written"}, {"output", path.string()}});
    if (job.details && with_details) outcome.update(job.details());
  } catch (const std::exception& error) {
    note("{}: failed: {}", job.name, error.what());
    outcome.update({{"status", "failed"}, {"error", error.what()}});
    only_bad_input = only_bad_input && dynamic_cast<const InputError*>(&error);
  }
  return outcome;
}

// Returns the `outcomes` in order, and whether any failures were `only_bad_input`.
Json run_in_order(const std::vector<const PredictionJob*>& jobs, bool with_details) {
  Json outcomes = Json::array();
  bool only_bad_input = true;
  Progress progress("case", std::ssize(jobs));
  const ScopedUnsilence while_running;
  const auto finish = [&](const PredictionJob* job, std::future<fs::path> ran) {
    const ScopedUnsilence while_writing;
    outcomes.push_back(finish_job(*job, std::move(ran), with_details, only_bad_input));
    progress.advance();
  };
  const auto start_reading = [&](size_t index) {
    return std::async(std::launch::async, [&jobs, index] {
      const ScopedUnsilence while_reading;
      if (index < jobs.size() && jobs[index]->read) jobs[index]->read();
    });
  };
  std::future<void> reading = start_reading(0);
  std::future<void> writing;
  for (size_t i = 0; i < jobs.size(); ++i) {
    reading.wait();
    std::future<void> read = std::exchange(reading, start_reading(i + 1));
    std::future<fs::path> ran = std::async(std::launch::deferred, [&] {
      read.get();
      return jobs[i]->run();
    });
    ran.wait();
    if (writing.valid()) writing.get();
    writing = std::async(std::launch::async, finish, jobs[i], std::move(ran));
  }
  if (writing.valid()) writing.get();
  return {{"outcomes", outcomes}, {"only_bad_input", only_bad_input}};
}

}  // namespace

void run_jobs(const Prediction& prediction, const std::function<void(const Json&)>& report,
              const ProcessGroup& group) {
  const std::vector<PredictionJob>& jobs = prediction.jobs;
  // This also keeps any rank from writing before all have checked what the folder holds.
  require_agreement(group, {{"the number of inputs", jobs.size()}, {"the batch", prediction.batch}},
                    "Every process must see the same inputs, and have devices of one kind");
  make_folder(prediction.folder);
  if (group.is_first()) remove_partial_files(prediction.folder, kAbandonedAfter);
  const auto rank_of = [&](size_t job) { return int(job / prediction.batch % group.size()); };
  std::vector<const PredictionJob*> own;
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (rank_of(i) == group.rank()) own.push_back(&jobs[i]);
  }
  const std::vector<Json> by_rank = all_gather_json(group, run_in_order(own, bool(report)));
  if (!group.is_first()) return;

  Json outcomes = Json::array();
  std::vector<size_t> taken(group.size());
  size_t failures = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    outcomes.push_back(by_rank[rank_of(i)]["outcomes"][taken[rank_of(i)]++]);
    failures += size_t(outcomes.back()["status"] == "failed");
  }
  if (report) report(outcomes);
  if (prediction.finish) prediction.finish();
  if (failures == 0) return;
  const std::string summary = fmt::format("{} of {} cases failed", failures, jobs.size());
  if (std::ranges::all_of(by_rank, [](const Json& one) { return one["only_bad_input"] == true; }))
    throw InputError(summary);
  throw std::runtime_error(summary);
}

}  // namespace ingot
