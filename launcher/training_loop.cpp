#include "launcher/training_loop.h"

#include "io/console.h"
#include "io/digest.h"
#include "launcher/stop_request.h"
#include "models/progress.h"

namespace ingot {
namespace {

using Clock = std::chrono::steady_clock;

// Steps are enqueued in bursts, and the host waits only at the end of each. This bounds how long a
// signal goes unanswered.
constexpr double kBurstSeconds = 0.25;
constexpr const char* kDivergenceCure =
    "Lower optimizer.learning_rate, or look for extreme values in the images. Any earlier "
    "checkpoint is untouched";

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

bool all_finite(const NamedTensors& tensors) {
  return std::ranges::all_of(tensors, [](const auto& entry) { return entry.second.is_finite(); });
}

}  // namespace

LoopOptions::LoopOptions(const Settings& settings)
    : log_every(settings.integer("run.log_every", 1, INT32_MAX)),
      checkpoint_seconds(settings.number("run.checkpoint_seconds", 0, 1e9)),
      max_skipped_steps(settings.integer("run.most_skipped_steps", 1, INT32_MAX)) {}

TrainingLoop::TrainingLoop(Task& task, const Runtime& runtime, const LoopOptions& options,
                           Json settings, fs::path checkpoint)
    : task_(task),
      group_(runtime.group),
      options_(options),
      settings_(std::move(settings)),
      checkpoint_(std::move(checkpoint)),
      batch_watch_(runtime.device->make_timer()),
      step_watch_(runtime.device->make_timer()),
      step_(task.optimizer().steps_done()) {}

void TrainingLoop::restore(const ModelFile& checkpoint) {
  with_model_context(checkpoint, [&] {
    task_.optimizer().load(optimizer_state(checkpoint));
    task_.restore(checkpoint);
    const Json& tally = checkpoint.training_state.at("tally");
    tally_ = {tally.at("loss"), tally.at("gradient_norm"), tally.at("steps"), tally.at("skipped"),
              tally.at("skipped_in_a_row")};
  });
  restored_ = true;
  first_format_version_ = first_format_version(&checkpoint);
  step_ = task_.optimizer().steps_done();
}

void TrainingLoop::continue_from(const ModelFile& pretrained) {
  const std::string source = pretrained.source;
  step_ = with_model_context(pretrained,
                             [&] { return steps_done_by(pretrained, task_.steps_per_epoch()); });
  if (step_ >= task_.total_steps()) {
    refuse(
        "{}: has done {} steps, and this run has {}. Make the run longer, or start anew from its "
        "weights with --pretrained",
        source, step_, task_.total_steps());
  }
  const NamedTensors state = optimizer_state(pretrained);
  try {
    if (!state.empty()) task_.optimizer().load(state);
  } catch (const InputError& error) {
    refuse("{}: its optimizer does not fit this run: {}. Start anew with --pretrained", source,
           error.what());
  }
  task_.optimizer().skip_to(step_);
  with_model_context(pretrained, [&] { task_.continue_from(pretrained); });
  note("training goes on from step {} of {}, with {} optimizer", step_, task_.total_steps(),
       state.empty() ? "a new" : "the checkpoint's");
}

bool TrainingLoop::run(MetricsLog* log) {
  const StopRequest stop;
  const int64_t total = task_.total_steps();
  if (!restored_) task_.begin();
  Progress progress("step", total, step_);
  auto saved_at = Clock::now();
  if (log && step_ == total) save(*log);  // with what a finished run was resumed to change
  while (step_ < total) {
    const int64_t first = step_;
    run_burst(burst_end());
    const bool epoch_ended = step_ % task_.steps_per_epoch() == 0 || step_ == total;
    if (epoch_ended || step_ % options_.log_every == 0) {
      Json figures = take_figures();
      if (epoch_ended) figures.update(task_.end_epoch(step_));
      if (log) log->add(step_, figures);
    }
    progress.advance(step_ - first, fmt::format("loss {:.4f}", latest_.loss));

    const Decision next =
        agree({burst_, seconds_since(saved_at) >= options_.checkpoint_seconds, bool(stop)});
    burst_ = next.burst;
    if (step_ == total || next.stop || next.save) {
      check_ranks_agree();
      if (log) save(*log);
      saved_at = Clock::now();
    }
    if (next.stop) break;
  }
  return step_ == total;
}

TrainingLoop::Decision TrainingLoop::agree(const Decision& own) const {
  Decision all = own;
  for (const std::string& text : group_.all_gather(Json{own.burst, own.save, own.stop}.dump())) {
    const Json one = Json::parse(text);
    all = {std::min<int64_t>(all.burst, one[0]), all.save || one[1].get<bool>(),
           all.stop || one[2].get<bool>()};
  }
  return all;
}

// Only faulty hardware or a fault of ours makes them differ, and neither must reach a checkpoint.
void TrainingLoop::check_ranks_agree() const {
  if (group_.size() == 1) return;
  Digest digest;
  digest.add(task_.optimizer().trained_weights().bytes());
  for (const auto& [name, tensor] : task_.optimizer().save()) digest.add(tensor.bytes());
  const std::vector<std::string> all = group_.all_gather(digest.hex());
  if (const auto other = std::ranges::adjacent_find(all, std::not_equal_to<>());
      other != all.end()) {
    throw std::runtime_error(
        fmt::format("ranks {} and {} hold different weights at step {}. The last checkpoint is "
                    "untouched: resume from it, on other devices if this recurs",
                    other - all.begin(), other - all.begin() + 1, step_));
  }
  if (step_ == task_.total_steps())
    note("all {} ranks hold the same weights, to the bit", all.size());
}

int64_t TrainingLoop::burst_end() const {
  return std::min({step_ + burst_, task_.total_steps(), round_up(step_ + 1, options_.log_every),
                   round_up(step_ + 1, task_.steps_per_epoch())});
}

void TrainingLoop::run_burst(int64_t end) {
  const auto start = Clock::now();
  const int parts = task_.parts_per_step();
  for (int64_t i = step_ * parts; i < end * parts - 1; ++i) {
    const StepPart part{i / parts, int(i % parts)};
    task_.prepare_batch(part);
    task_.train_step(part);
  }
  const StepPart last{end - 1, parts - 1};
  batch_watch_->start();
  task_.prepare_batch(last);
  batch_watch_->stop();
  step_watch_->start();
  task_.train_step(last);
  step_watch_->stop();

  const std::vector<StepRecord> records = task_.optimizer().records(step_, end);
  const double seconds = seconds_since(start);
  timing_ = {timing_.wall_seconds + seconds, timing_.steps + std::ssize(records),
             timing_.batch_seconds + batch_watch_->seconds(),
             timing_.step_seconds + step_watch_->seconds()};
  burst_ = int64_t(std::clamp<double>(kBurstSeconds / seconds * double(records.size()), 1,
                                      Optimizer::kRecordCapacity));
  for (const StepRecord& record : records) count(record);
}

void TrainingLoop::count(const StepRecord& record) {
  ++step_;
  latest_ = record;
  if (!record.skipped()) {
    tally_ = {tally_.loss + record.loss, tally_.gradient_norm + record.gradient_norm,
              tally_.steps + 1, tally_.skipped, 0};
    return;
  }
  const std::string cause = fmt::format("the loss is {} and the gradient's norm is {}", record.loss,
                                        record.gradient_norm);
  if (tally_.skipped++ == 0) warn(fmt::format("step {} is skipped: {}", step_, cause));
  // A short run must not pass off its untrained weights as a model.
  if (++tally_.skipped_in_a_row >=
      std::min(options_.max_skipped_steps, std::max<int64_t>(task_.total_steps() / 2, 1))) {
    throw std::runtime_error(
        fmt::format("training stopped at step {}, after {} skipped steps in a row: {}. {}", step_,
                    tally_.skipped_in_a_row, cause, kDivergenceCure));
  }
}

Json TrainingLoop::take_figures() {
  Json figures{
      {"loss", tally_.loss / double(tally_.steps)},
      {"gradient_norm", tally_.gradient_norm / double(tally_.steps)},
      {"learning_rate", latest_.rate},
      {"skipped_steps", tally_.skipped},
      {"steps_per_second", double(timing_.steps) / timing_.wall_seconds},
      {"data_share", timing_.batch_seconds / (timing_.batch_seconds + timing_.step_seconds)}};
  tally_ = {.skipped_in_a_row = tally_.skipped_in_a_row};
  timing_ = {};
  return figures;
}

void TrainingLoop::save(const MetricsLog& log) const {
  ModelFile checkpoint =
      with_progress(task_.checkpoint(), task_.optimizer(), task_.steps_per_epoch());
  checkpoint.settings = settings_;
  checkpoint.training_state["total_steps"] = task_.total_steps();
  checkpoint.training_state["first_format_version"] = first_format_version_;
  checkpoint.training_state["tally"] = {{"loss", tally_.loss},
                                        {"gradient_norm", tally_.gradient_norm},
                                        {"steps", tally_.steps},
                                        {"skipped", tally_.skipped},
                                        {"skipped_in_a_row", tally_.skipped_in_a_row}};
  if (!all_finite(checkpoint.weights) || !all_finite(checkpoint.training_tensors)) {
    throw std::runtime_error(
        fmt::format("the weights have overflowed by step {}. {}", step_, kDivergenceCure));
  }
  log.sync();
  write_model(checkpoint_, std::move(checkpoint));
}

}  // namespace ingot
