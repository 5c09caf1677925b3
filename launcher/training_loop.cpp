#include "launcher/training_loop.h"

#include "io/console.h"
#include "io/digest.h"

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

// Calls a callback under the lock. Returns a default value if it is not set.
template <class Result, class... Parameters>
Result call(const std::function<Result(Parameters...)>& callback, const auto&... arguments) {
  const std::scoped_lock lock(callback_mutex());
  return callback ? callback(arguments...) : Result();
}

bool all_finite(const NamedTensors& tensors) {
  return std::ranges::all_of(tensors, [](const auto& entry) { return entry.second.is_finite(); });
}

}  // namespace

std::recursive_mutex& callback_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

TrainingLoop::TrainingLoop(Trainer& trainer, fs::path checkpoint, const Callbacks& callbacks)
    : trainer_(trainer),
      plan_(trainer.plan),
      group_(trainer.runtime.group),
      callbacks_(group_.local_rank() == 0 ? callbacks : Callbacks()),

      checkpoint_(std::move(checkpoint)),
      load_timer_(trainer.runtime.device->make_timer()),
      step_timer_(trainer.runtime.device->make_timer()) {}

void TrainingLoop::restore(const ModelFile& checkpoint) {
  trainer_.restore(checkpoint);
  with_model_context(checkpoint, [&] {
    const Json& running = checkpoint.training_state.at("tally");
    running_ = {running.at("loss"), running.at("gradient_norm"), running.at("steps"),
                running.at("skipped"), running.at("skipped_in_a_row")};
  });
  restored_ = true;
  first_format_version_ = first_format_version(&checkpoint);
}

void TrainingLoop::run(MetricsLog* log) {
  call(callbacks_.on_train_begin);
  const int64_t total = plan_.steps;
  step_ = trainer_.optimizer.steps_done();
  if (!restored_) trainer_.module().on_train_start();
  Progress progress("step", total, step_);
  auto saved_at = Clock::now();
  if (log && step_ == total) save(*log);  // a finished run may be resumed to change settings
  while (step_ < total) {
    const int64_t first = step_;
    run_burst(burst_end());
    const bool epoch_ended = step_ % plan_.steps_per_epoch == 0 || step_ == total;
    if (epoch_ended || step_ % plan_.config.log_every == 0) {
      Json metrics = take_metrics();
      if (epoch_ended) metrics.update(trainer_.end_epoch(step_));
      if (log) log->add(step_, metrics);
      call(callbacks_.on_metrics, step_, metrics);
    }
    progress.advance(step_ - first, fmt::format("loss {:.4f}", latest_.loss));

    const Decision next = agree({burst_, seconds_since(saved_at) >= plan_.config.checkpoint_seconds,
                                 call(callbacks_.should_stop)});
    burst_ = next.burst;
    if (step_ == total || next.stop || next.save) {
      check_ranks_agree();
      if (log) save(*log);
      saved_at = Clock::now();
    }
    if (next.stop) break;
  }
  call(callbacks_.on_train_end);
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

// Ranks diverge only through faulty hardware or a bug, and neither must reach a checkpoint.
void TrainingLoop::check_ranks_agree() const {
  if (group_.size() == 1) return;
  Digest digest;
  digest.add(trainer_.optimizer.trained_weights().bytes());
  for (const auto& [name, tensor] : trainer_.optimizer.save()) digest.add(tensor.bytes());
  const std::vector<std::string> all = group_.all_gather(digest.hex());
  if (const auto other = std::ranges::adjacent_find(all, std::not_equal_to<>());
      other != all.end()) {
    throw std::runtime_error(
        fmt::format("ranks {} and {} hold different weights at step {}. The last checkpoint is "
                    "untouched: resume from it, on other devices if this recurs",
                    other - all.begin(), other - all.begin() + 1, step_));
  }
  if (step_ == plan_.steps) note("all {} ranks hold the same weights, to the bit", all.size());
}

int64_t TrainingLoop::burst_end() const {
  return std::min({step_ + burst_, plan_.steps,
                   round_up<int64_t>(step_ + 1, plan_.config.log_every),
                   round_up(step_ + 1, plan_.steps_per_epoch)});
}

void TrainingLoop::run_burst(int64_t end) {
  const auto start = Clock::now();
  const int micro_batches = plan_.micro_batches;
  Module& module = trainer_.module();
  const int64_t last = end * micro_batches - 1;
  for (int64_t batch = step_ * micro_batches; batch < last; ++batch) {
    module.load(batch);
    module.step({batch / micro_batches, int(batch % micro_batches)});
  }
  load_timer_->start();
  module.load(last);
  load_timer_->stop();
  step_timer_->start();
  module.step({end - 1, micro_batches - 1});
  step_timer_->stop();

  const std::vector<StepRecord> records = trainer_.optimizer.records(step_, end);
  const double seconds = seconds_since(start);
  timing_ = {timing_.wall_seconds + seconds, timing_.steps + std::ssize(records),
             timing_.load_seconds + load_timer_->seconds(),
             timing_.step_seconds + step_timer_->seconds()};
  burst_ = int64_t(std::clamp<double>(kBurstSeconds / seconds * double(records.size()), 1,
                                      Optimizer::kRecordCapacity));
  for (const StepRecord& record : records) add_record(record);
}

void TrainingLoop::add_record(const StepRecord& record) {
  ++step_;
  latest_ = record;
  if (!record.skipped()) {
    running_ = {running_.loss + record.loss, running_.gradient_norm + record.gradient_norm,
                running_.steps + 1, running_.skipped, 0};
    return;
  }
  const std::string cause = fmt::format("the loss is {} and the gradient's norm is {}", record.loss,
                                        record.gradient_norm);
  if (running_.skipped++ == 0) warn(fmt::format("step {} is skipped: {}", step_, cause));
  // A short run must not pass off its untrained weights as a model.
  if (++running_.skipped_in_a_row >=
      std::min<int64_t>(plan_.config.max_skipped_steps, std::max<int64_t>(plan_.steps / 2, 1))) {
    throw std::runtime_error(
        fmt::format("training stopped at step {}, after {} skipped steps in a row: {}. {}", step_,
                    running_.skipped_in_a_row, cause, kDivergenceCure));
  }
}

Json TrainingLoop::take_metrics() {
  Json metrics{
      {"loss", running_.loss / double(running_.steps)},
      {"gradient_norm", running_.gradient_norm / double(running_.steps)},
      {"learning_rate", latest_.rate},
      {"skipped_steps", running_.skipped},
      {"steps_per_second", double(timing_.steps) / timing_.wall_seconds},
      {"data_share", timing_.load_seconds / (timing_.load_seconds + timing_.step_seconds)}};
  running_ = {.skipped_in_a_row = running_.skipped_in_a_row};
  timing_ = {};
  return metrics;
}

void TrainingLoop::save(const MetricsLog& log) const {
  ModelFile checkpoint = trainer_.checkpoint();
  checkpoint.training_state["total_steps"] = plan_.steps;
  checkpoint.training_state["first_format_version"] = first_format_version_;
  checkpoint.training_state["tally"] = {{"loss", running_.loss},
                                        {"gradient_norm", running_.gradient_norm},
                                        {"steps", running_.steps},
                                        {"skipped", running_.skipped},
                                        {"skipped_in_a_row", running_.skipped_in_a_row}};
  if (!all_finite(checkpoint.weights) || !all_finite(checkpoint.training_tensors)) {
    throw std::runtime_error(
        fmt::format("the weights have overflowed by step {}. {}", step_, kDivergenceCure));
  }
  log.sync();
  write_model(checkpoint_, std::move(checkpoint));
  call(callbacks_.on_checkpoint, checkpoint_);
}

}  // namespace ingot
