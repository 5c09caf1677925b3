#include "models/monouni/config.h"

#include "io/text.h"

namespace ingot::monouni {
namespace {

constexpr int kMaxSlotsOnDevice = 65535;  // the limit on a CUDA grid's y dimension

std::array<bool, 3> frozen_parts(const Settings& settings) {
  constexpr std::array kNames{"backbone", "neck", "heads"};
  const auto reject = [&] {
    settings["network.frozen"].reject("at most two of backbone, neck, heads");
  };
  std::array<bool, 3> frozen{};
  for (const Json& given : settings["network.frozen"].value) {
    const auto* const found = std::ranges::find_if(kNames, [&](const char* name) {
      return given.is_string() && same_name(name, given.get<std::string>());
    });
    if (found == kNames.end()) reject();
    frozen.at(found - kNames.begin()) = true;
  }
  if (std::ranges::all_of(frozen, std::identity())) reject();
  return frozen;
}

}  // namespace

TrainingConfig::TrainingConfig(const Settings& settings)
    : Config(settings), frozen(frozen_parts(settings)) {
  for (const int class_id : description.classes.chosen_by(schema["loss.classes"]))
    trained_classes |= 1U << class_id;
  if (mfast_name.size() > 200 || mfast_name.find_first_of({'/', '\0'}) != std::string::npos)
    schema["run.mfast_name"].reject("the start of a file's name");
}

kernels::TargetParams TrainingConfig::target_params(int samples) const {
  const kernels::SlotGrid grid = grid_of(description.architecture, samples);
  if (grid.all_slots() > kMaxSlotsOnDevice) {
    refuse(
        "{} frames of {} slots are over the {} that one device takes. Lower the batch or "
        "network.slots",
        samples, grid.slots, kMaxSlotsOnDevice);
  }
  return {grid, description.bins, trained_classes, from_3d_centre};
}

// A frozen part does not update its running statistics, so its batch norms use them in training
// too.
Norms TrainingConfig::training_norms(const ProcessGroup& group) const {
  return {{!frozen[0], !frozen[1], !frozen[2]}, synchronises_norms ? &group : nullptr};
}

}  // namespace ingot::monouni
