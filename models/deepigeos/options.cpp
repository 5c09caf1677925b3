#include "models/deepigeos/options.h"

#include <numbers>

#include "models/deepigeos/description.h"
#include "models/optimizer_settings.h"
#include "models/segmentation/flare.h"

namespace ingot::deepigeos {
namespace {

kernels::AffineParams augmentation_of(const Settings& settings) {
  const std::vector<double> scales = settings.numbers("augmentation.scale_range", 0.1, 10);
  if (scales.size() != 2 || scales[0] > scales[1])
    settings.reject("augmentation.scale_range", "a list of the smallest scale and the largest");
  const double degrees = settings.number("augmentation.rotation_degrees", 0, 180);
  return {float(scales[0]), float(scales[1]), float(degrees * std::numbers::pi / 180),
          float(settings.number("augmentation.mirror", 0, 1))};
}

}  // namespace

bool is_rnet(const Settings& settings) { return settings.raw("family") == "rnet"; }

kernels::ClickParams click_params(const Settings& settings) {
  return {int(settings.integer("clicks.smallest_error", 1, 1'000'000)),
          int(settings.integer("clicks.pixels_per_click", 1, 1'000'000))};
}

TrainingOptions::TrainingOptions(const Settings& settings)
    : seed(seed_of(settings)),
      length(settings),
      batch_per_device(int(settings.integer("batch_per_device", 1, 1024))),
      data_budget(settings),
      architecture{
          .width = int(
              settings.integer("network.width", Architecture::kNarrowest, Architecture::kWidest)),
          .dropout = float(settings.number("network.dropout", 0, 0.99)),
          .uniform_init = settings.choice("network.initialisation", {"he", "uniform"}) == 1},
      augmentation(augmentation_of(settings)),
      clicks(is_rnet(settings) ? click_params(settings) : kernels::ClickParams{}),
      score_training_steps(settings.flag("run.score_training_steps")),
      save_validation_masks(settings.flag("run.save_validation_masks")) {
  if (!settings.is_auto("plan.spacing")) {
    spacing =
        settings.number("plan.spacing", Description::kFinestSpacing, Description::kCoarsestSpacing);
  }
  optimizer_options(settings, 1);  // or a bad one would show only once the data has been read
  segmentation::surface_tolerance(settings);
}

}  // namespace ingot::deepigeos
