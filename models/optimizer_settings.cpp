#include "models/optimizer_settings.h"

namespace ingot {
namespace {

Schedule schedule_of(const Settings& settings, int64_t steps) {
  Schedule schedule{
      .curve = Schedule::Curve(settings.choice(
          "schedule.curve", {"constant", "polynomial", "cosine", "milestones", "steps"})),
      .peak_rate = settings.number("optimizer.learning_rate", 0, 1e6),
      .final_rate = settings.number("schedule.final_rate", 0, 1e6),
      .steps = steps,
      .warmup_steps = std::llround(warmup_share(settings) * double(steps)),
      .levels = settings.integer("schedule.levels", 0, 1'000'000),
      .power = settings.number("schedule.power", 0, 100),
      .factor = settings.number("schedule.factor", 0, 1),
      .period = settings.number("schedule.period", 1e-9, 1e9)};
  const std::vector<double> milestones = settings.numbers("schedule.milestones", 0, 1);
  if (milestones.size() > Schedule::kMaxMilestones) {
    settings.reject("schedule.milestones",
                    fmt::format("at most {} fractions", Schedule::kMaxMilestones));
  }
  std::ranges::copy(milestones, schedule.milestones.begin());
  schedule.milestone_count = int(milestones.size());
  return schedule;
}

}  // namespace

double warmup_share(const Settings& settings) {
  const bool in_epochs =
      settings.is_auto("schedule.warmup") && settings.has("schedule.warmup_epochs");
  if (!in_epochs) return settings.number("schedule.warmup", 0, 1);
  return std::min(
      settings.number("schedule.warmup_epochs", 0, 1e6) / settings.number("epochs", 1, 1e6), 1.0);
}

uint64_t seed_of(const Settings& settings) {
  return settings.integer("seed", 0, (int64_t{1} << 53) - 1);
}

OptimizerOptions optimizer_options(const Settings& settings, int64_t steps) {
  const auto method =
      UpdateParams::Method(settings.choice("optimizer.method", {"sgd", "adam", "adamw"}));
  const double momentum = settings.number("optimizer.momentum", 0, 0.999999);
  const std::vector<double> betas = settings.numbers("optimizer.betas", 0, 0.999999);
  if (betas.size() != 2) settings.reject("optimizer.betas", "a list of two numbers");
  return {{.method = method,
           .schedule = schedule_of(settings, steps),
           .momentum = float(method == UpdateParams::Method::sgd ? momentum : betas[0]),
           .nesterov = settings.flag("optimizer.nesterov"),
           .second_beta = float(betas[1]),
           .epsilon = float(settings.number("optimizer.epsilon", 1e-30, 1)),
           .clip_norm = float(settings.number("optimizer.clip_norm", 0, 1e30))},
          float(settings.number("optimizer.weight_decay", 0, 1e3)),
          settings.flag("optimizer.decay_vectors"),
          size_t(settings.number("run.bucket_mb", 0, 1e6) * (1 << 20)),
          settings.flag("run.send_bf16")};
}

}  // namespace ingot
