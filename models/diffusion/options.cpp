#include "models/diffusion/options.h"

#include "io/console.h"
#include "models/builtin_settings.h"
#include "models/optimizer_settings.h"

namespace ingot::diffusion {
namespace {

constexpr int kMaxFinetuningSteps = 50;  // the step's graph holds each four times over

// A setting that is still the recipe's gives way to the model's.
Description description_for(const Settings& settings, const ModelFile* origin) {
  if (!origin) return Description(settings);
  Description description = Description::of(*origin);
  const Settings recipe = builtin_recipe(settings.text("recipe"));
  const Settings trained(description.design());
  for (const std::string& key : trained.keys()) {
    const Json& given = settings.raw(key);
    if (key == "network.size" || given == recipe.raw(key) || given == trained.raw(key)) continue;
    if (trained.raw(key).is_boolean() && settings.flag(key) == trained.flag(key)) continue;
    settings.reject(
        key, fmt::format("{}, as in {}", to_json_text(trained.raw(key)), origin->source.string()));
  }
  description.resize(settings, "network.size");
  return description;
}

std::optional<RoundTrip> round_trip_of(const Settings& settings, const NoiseSchedule& schedule) {
  if (settings.choice("stage", {"pretraining", "finetuning"}) == 0) return std::nullopt;
  const auto count = int(
      settings.integer("finetuning.steps", 1, std::min(kMaxFinetuningSteps, schedule.steps() - 1)));
  const bool inverts = settings.choice("finetuning.start", {"inversion", "noise"}) == 0;
  const double eta = settings.number("finetuning.eta", 0, 1);
  if (eta == 0)
    warn("finetuning.eta is 0, which can spoil the model. Upstream ignores its own 0, and uses 1");
  return RoundTrip{inverts ? schedule.inversion(count) : SamplerSteps(), schedule.ddim(count, eta),
                   settings.flag("finetuning.recompute")};
}

}  // namespace

TrainingOptions::TrainingOptions(const Settings& settings, const ModelFile* origin)
    : description(description_for(settings, origin)),
      seed(seed_of(settings)),
      length(settings),
      first_epoch(settings.integer("first_epoch", 0, length.epochs() - 1)),
      batch(int(settings.integer("batch_size", 1, 1024))),
      accumulated(int(settings.integer("accumulate", 1, 4096))),
      dropout(float(settings.number("dropout", 0, 0.99))),
      finetuning(round_trip_of(settings, description.schedule)),
      shuffles(settings.flag("data.shuffle")),
      last_batch(settings),
      warps(settings.flag("data.warp")),
      hold_out(settings.number("data.hold_out", 0, 0.9)),
      validate_every(int(settings.integer("validate_every", 1, 1'000'000))),
      sampling(settings, description.schedule),
      data_budget(settings) {
  // Or a bad one would show only once the data has been read, or the model trained.
  update_options(settings, 1);
  Description(description).resize(settings, "prediction.size");
  Colourist::params_of(settings);
}

OptimizerOptions update_options(const Settings& settings, int64_t steps) {
  OptimizerOptions options = optimizer_options(settings, steps);
  options.params.schedule.warmup_rate = options.params.schedule.final_rate;
  return options;
}

}  // namespace ingot::diffusion
