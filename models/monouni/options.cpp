#include "models/monouni/options.h"

#include "io/text.h"
#include "models/optimizer_settings.h"

namespace ingot::monouni {
namespace {

constexpr int kLargestBatch = 4096;
constexpr int kMaxSlotsOnDevice = 65535;  // a CUDA grid has no more rows

std::array<bool, 3> frozen_parts(const Settings& settings) {
  constexpr std::array kNames{"backbone", "neck", "heads"};
  const auto reject = [&] {
    settings.reject("network.frozen", "at most two of backbone, neck, heads");
  };
  std::array<bool, 3> frozen{};
  for (const Json& given : settings.raw("network.frozen")) {
    const auto* const found = std::ranges::find_if(kNames, [&](const char* name) {
      return given.is_string() && same_name(name, given.get<std::string>());
    });
    if (found == kNames.end()) reject();
    frozen.at(found - kNames.begin()) = true;
  }
  if (std::ranges::all_of(frozen, std::identity())) reject();
  return frozen;
}

Augmentation augmentation_of(const Settings& settings) {
  const auto within = [&](const char* key, double lowest, double highest) {
    return float(settings.number(std::string("augmentation.") + key, lowest, highest));
  };
  return {within("mirror", 0, 1),
          within("crop", 0, 1),
          within("expand", 0, 1),
          within("smallest_crop", 0.1, 1),
          within("largest_expansion", 1, 8),
          within("keep_empty", 0.01, 1)};
}

}  // namespace

TrainingOptions::TrainingOptions(const Settings& settings)
    : description(Description::from(settings)),
      seed(seed_of(settings)),
      length(settings),
      batch_per_device(int(settings.integer("batch_per_device", 1, kLargestBatch))),
      last_batch(settings),
      validate_every(int(settings.integer("validate_every", 1, 1'000'000))),
      synchronises_norms(settings.flag("network.synchronised_norm")),
      frozen(frozen_parts(settings)),
      takes_only_backbone(settings.choice("network.pretrained_part", {"all", "backbone"}) == 1),
      weighs_equally(settings.choice("loss.weighting", {"hierarchical", "equal"}) == 1),
      from_3d_centre(settings.choice("loss.centre", {"2d", "3d"}) == 1),
      augmentation(augmentation_of(settings)),
      data_budget(settings) {
  if (!settings.is_auto("batch_size"))
    batch = int(settings.integer("batch_size", 1, kLargestBatch));
  for (const int kind : description.classes.chosen_by(settings, "loss.classes"))
    trained_kinds |= 1U << kind;
  update_options(settings, 1);  // or a bad one would show only once the data has been read
}

kernels::TargetParams TrainingOptions::target_params(int samples) const {
  const kernels::SlotGrid grid = grid_of(description.architecture, samples);
  if (grid.all_slots() > kMaxSlotsOnDevice) {
    refuse(
        "{} frames of {} slots are over the {} that one device takes. Lower the batch or "
        "network.slots",
        samples, grid.slots, kMaxSlotsOnDevice);
  }
  return {grid, description.bins, trained_kinds, from_3d_centre};
}

// A frozen part keeps its running statistics too, and so must use them.
Norms TrainingOptions::training_norms(const ProcessGroup& group) const {
  return {{!frozen[0], !frozen[1], !frozen[2]}, synchronises_norms ? &group : nullptr};
}

OptimizerOptions update_options(const Settings& settings, int64_t steps) {
  OptimizerOptions options = optimizer_options(settings, steps);
  Schedule& schedule = options.params.schedule;
  schedule.warmup_rate = settings.number("schedule.warmup_rate", 0, 1e6);
  schedule.counts_warmup = true;
  const int64_t levels = schedule.levels * schedule.warmup_steps;
  schedule.warmup_levels =
      levels > 0 ? std::max<int64_t>((levels + steps / 2) / steps, 1) : schedule.warmup_steps;
  schedule.cosine_span = schedule.period;
  options.decay_biases = settings.flag("optimizer.decay_biases");
  options.frozen = [frozen = frozen_parts(settings)](const std::string& name) {
    return frozen[size_t(part_of(name))];
  };
  options.pausable = is_of_region_head;
  return options;
}

}  // namespace ingot::monouni
