#include "models/star/options.h"

#include <numbers>

#include "models/optimizer_settings.h"

namespace ingot::star {
namespace {

constexpr int kLargestBatch = 4096;

kernels::FaceAugmentation face_augmentation(const Settings& settings) {
  const auto up_to = [&](const char* key, double highest) {
    return float(settings.number(std::string("augmentation.") + key, 0, highest));
  };
  return {.any = up_to("any", 1),
          .mirror = up_to("mirror", 1),
          .rotation_stddev = up_to("rotation_degrees", 180) * std::numbers::pi_v<float> / 180,
          .scale_stddev = up_to("scale", 0.25),
          .shift_stddev = up_to("shift", 0.5),
          .occlusion = up_to("occlusion", 1),
          .blur = up_to("blur", 1),
          .gamma = up_to("gamma", 1),
          .noise = up_to("noise", 1),
          .grey = up_to("grey", 1)};
}

}  // namespace

TrainingOptions::TrainingOptions(const Settings& settings)
    : seed(seed_of(settings)),
      length(settings),
      batch(int(settings.integer("batch_size", 1, kLargestBatch))),
      validate_every(int(settings.integer("validate_every", 1, 1'000'000))),
      hold_out(settings.number("data.hold_out", 0, 0.9)),
      data_budget(settings),
      architecture(Architecture::from(settings)),
      loss(LossOptions::from(settings)),
      augmentation(face_augmentation(settings)) {
  if (!settings.text("data.largest_face").empty())
    largest_face = int(settings.integer("data.largest_face", 16, 100'000));
  // Or a bad one would show only once the data has been read.
  update_options(settings, 1, batch);
  prediction_batch(settings);
}

OptimizerOptions update_options(const Settings& settings, int64_t steps, int batch) {
  OptimizerOptions options = optimizer_options(settings, steps);
  options.average_half_life = settings.number("optimizer.average_half_life", 0, 1e12) / batch;
  return options;
}

int prediction_batch(const Settings& settings) {
  return int(settings.integer("prediction.batch_size", 1, 1024));
}

}  // namespace ingot::star
