#include "models/training/plan.h"

#include "io/console.h"

namespace ingot {
namespace {

Schedule schedule_of(Schema& schema) {
  Schedule schedule{
      .curve = Schedule::Curve(schema["schedule.curve"].choice(
          {"constant", "polynomial", "cosine", "milestones", "steps"})),
      .peak_rate = schema["optimizer.learning_rate"].number(0, 1e6),
      .final_rate = schema["schedule.final_rate"].number(0, 1e6),
      .levels = schema["schedule.levels"].integer(0, 1'000'000),
      .power = schema["schedule.power"].number(0, 100),
      .factor = schema["schedule.factor"].number(0, 1),
      .period = schema.declare("schedule.period", Schema::kFreeOnResume).number(1e-9, 1e9)};
  const std::vector<double> milestones = schema["schedule.milestones"].numbers(0, 1);
  if (milestones.size() > Schedule::kMaxMilestones)
    schema["schedule.milestones"].reject(
        fmt::format("at most {} fractions", Schedule::kMaxMilestones));
  std::ranges::copy(milestones, schedule.milestones.begin());
  schedule.milestone_count = int(milestones.size());
  if (schema.has("schedule.warmup_rate"))
    schedule.warmup_rate = schema["schedule.warmup_rate"].number(0, 1e6);
  if (schema.has("schedule.counts_warmup"))
    schedule.counts_warmup = schema["schedule.counts_warmup"].flag();
  return schedule;
}

OptimizerOptions optimizer_of(Schema& schema) {
  const auto method =
      UpdateParams::Method(schema["optimizer.method"].choice({"sgd", "adam", "adamw"}));
  const double momentum = schema["optimizer.momentum"].number(0, 0.999999);
  const std::vector<double> betas = schema["optimizer.betas"].numbers(0, 0.999999);
  if (betas.size() != 2) schema["optimizer.betas"].reject("a list of two numbers");
  OptimizerOptions options{
      {.method = method,
       .schedule = schedule_of(schema),
       .momentum = float(method == UpdateParams::Method::sgd ? momentum : betas[0]),
       .nesterov = schema["optimizer.nesterov"].flag(),
       .second_beta = float(betas[1]),
       .epsilon = float(schema["optimizer.epsilon"].number(1e-30, 1)),
       .clip_norm = float(schema["optimizer.clip_norm"].number(0, 1e30))},
      float(schema["optimizer.weight_decay"].number(0, 1e3)),
      schema["optimizer.decay_vectors"].flag(),
      size_t(schema["run.bucket_mb"].number(0, 1e6) * (1 << 20)),
      schema["run.send_bf16"].flag()};
  if (schema.has("optimizer.decay_biases"))
    options.decay_biases = schema["optimizer.decay_biases"].flag();
  if (schema.has("optimizer.average_half_life"))
    options.ema_half_life = schema["optimizer.average_half_life"].number(0, 1e12);
  return options;
}

}  // namespace

// A recipe defines only the keys that its family has a use for, so several are optional here.
TrainerConfig::TrainerConfig(Schema& schema)
    : seed(schema["seed"].integer(0, (int64_t{1} << 53) - 1)),
      pretrained(schema.declare("pretrained", Schema::kModelPath | Schema::kMovable).text()),
      data_budget(schema),
      optimizer(optimizer_of(schema)),
      log_every(schema["run.log_every"].integer(1, INT32_MAX)),
      checkpoint_seconds(schema["run.checkpoint_seconds"].number(0, 1e9)),
      max_skipped_steps(schema["run.most_skipped_steps"].integer(1, INT32_MAX)) {
  const Setting& length = schema.declare("steps", Schema::kFreeOnResume);
  if (!length.is_auto() || !schema.has("epochs")) steps = length.integer(1, INT32_MAX);
  if (schema.has("epochs")) {
    epochs = schema.declare("epochs", Schema::kFreeOnResume).integer(1, 1'000'000);
    if (steps && schema["epochs"].source == "--set" && !length.source.starts_with("--"))
      length.reject("auto for epochs to set the run's length. Pass --steps auto");
  }
  warmup = schema["schedule.warmup"].is_auto() && schema.has("schedule.warmup_epochs")
               ? std::min(schema["schedule.warmup_epochs"].number(0, 1e6) / epochs, 1.0)
               : schema["schedule.warmup"].number(0, 1);
  if (schema.has("validate_every")) validate_every = schema["validate_every"].integer(1, INT32_MAX);
  if (schema.has("data.last_batch"))
    drops_last = schema["data.last_batch"].choice({"filled", "dropped"}) == 1;
  if (schema.has("run.snapshot_every"))
    snapshot_every = schema["run.snapshot_every"].integer(0, 1'000'000);
  resumes_pretrained = schema.has("resume_pretrained") && schema["resume_pretrained"].flag();
  if (resumes_pretrained && pretrained.empty())
    schema["resume_pretrained"].reject("false, unless --pretrained gives a model");
}

int64_t TrainerConfig::total_steps(int64_t steps_per_epoch) const {
  const int64_t total = steps ? *steps : epochs * steps_per_epoch;
  if (total > INT32_MAX)
    refuse("{} epochs are more than {} steps. Lower epochs", epochs, INT32_MAX);
  return total;
}

std::optional<int> RunContext::stored_batch() const {
  const Json* batch = checkpoint ? find_member(checkpoint->training_state, "batch") : nullptr;
  if (!batch) return std::nullopt;
  return with_model_context(*checkpoint, [&] { return std::max(batch->get<int>(), 1); });
}

int RunContext::fit_batch(int wanted, int cases, const std::string& noun) const {
  const int batch = stored_batch().value_or(std::max(std::min(wanted, cases), ranks()));
  if (batch < ranks())
    refuse("the run's batch has {} {}s, which is fewer than the {} ranks. Use fewer devices", batch,
           noun, ranks());
  if (batch != wanted) {
    note("the batch has {} {}s in place of {}, {}", batch, noun, wanted,
         checkpoint       ? "as when the run began"
         : batch > wanted ? "so that each rank has one"
                          : "since the data has so few");
  }
  return batch;
}

void RunContext::require_none(const std::vector<std::string>& problems) const {
  try {
    refuse_problems(data, problems);
  } catch (const InputError& summary) {
    throw DataProblems(summary, problems);
  }
}

RunPlan::RunPlan(const TrainerConfig& settings, int batch_size, int64_t epoch_steps,
                 std::optional<int64_t> length)
    : config(settings),
      batch(batch_size),
      steps_per_epoch(epoch_steps),
      steps(length ? *length : settings.total_steps(epoch_steps)),
      optimizer(settings.optimizer) {
  optimizer.params.schedule.steps = steps;
  optimizer.params.schedule.warmup_steps = std::llround(settings.warmup * double(steps));
  optimizer.ema_half_life /= batch;  // the setting counts samples, and the optimizer counts steps
}

}  // namespace ingot
