#include "models/phtrans/options.h"

#include <numbers>

#include "models/optimizer_settings.h"
#include "models/phtrans/architecture.h"
#include "models/phtrans/predictor.h"
#include "models/segmentation/flare.h"

namespace ingot::phtrans {

TrainingOptions::TrainingOptions(const Settings& settings)
    : seed(seed_of(settings)),
      length(settings),
      samples_per_epoch(int(settings.integer("samples_per_epoch", 1, 10'000'000))),
      batch_per_device(int(settings.integer("batch_per_device", 1, kLargestShare))),
      validate_every(settings.integer("validate_every", 1, INT32_MAX)),
      data_budget(settings) {
  const auto chance = [&](const std::string& name) {
    return float(settings.number("augmentation." + name, 0, 1));
  };
  warp = {.seed = seed,
          .in_plane = settings.flag("augmentation.by_slice"),
          .elastic = chance("elastic"),
          .rotation = chance("rotation"),
          .scale = chance("scale"),
          .mirror = chance("mirror"),
          .largest_strength = float(settings.number("augmentation.elastic_strength", 0, 1e4)),
          .largest_angle = float(settings.number("augmentation.rotation_degrees", 0, 180) *
                                 std::numbers::pi / 180)};
  using enum kernels::Use;
  intensities = {{noise, chance("noise")},
                 {round_blur, chance("blur")},
                 {even_gain, chance("gain")},
                 {offset, chance("offset")},
                 {contrast, chance("contrast")},
                 {spline_low_resolution, chance("low_resolution")},
                 {inverted_gamma, chance("inverted_gamma")},
                 {gamma, chance("gamma")}};

  for (const Architecture network(settings); const Stage& stage : network.stages) {
    if (batch_per_device * volume(stage.size) * std::max(stage.heads, 1) > INT32_MAX)
      settings.reject(
          "batch_per_device",
          "smaller at this network.size, which makes a stage of over 2^31 voxels and heads");
  }
  static_cast<void>(PredictionOptions(settings));
  segmentation::surface_tolerance(settings);
  update_options(settings, 1);
}

OptimizerOptions update_options(const Settings& settings, int64_t steps) {
  OptimizerOptions options = optimizer_options(settings, steps);
  options.params.schedule.warmup_rate = settings.number("schedule.warmup_rate", 0, 1e6);
  options.params.schedule.counts_warmup = settings.flag("schedule.counts_warmup");
  return options;
}

}  // namespace ingot::phtrans
