// Starting from another model's weights.
#pragma once

#include "models/model.h"

namespace ingot {

// Nothing if the setting `pretrained` is empty, or the run goes on from a checkpoint. Refuses a
// model of another family.
std::optional<ModelFile> read_pretrained(const Settings& settings, const ModelFile* checkpoint,
                                         const PendingModels& pending_models = {});

// The setting `resume_pretrained`, which only some families have.
bool resumes_pretrained(const Settings& settings);

// Unless they were changed, the settings of mirroring become those of any model to start from.
// Its labels may be of a kind that a mirror makes wrong.
Settings with_pretrained_mirroring(Settings settings, const PendingModels& pending_models = {});
inline constexpr std::array kMirroringKeys{"augmentation.mirror", "augmentation.mirror_axes"};

struct ReinitPolicy {
  // Whether a tensor of this name may start at random where the model has none that fits.
  std::function<bool(const std::string& name)> allows = [](const std::string& /*name*/) {
    return false;
  };
  bool always = false;  // even where it has: a head of the same size may be for other classes
};

// `weights`, with the model's in their place. Says which start at random, and refuses if any must
// not.
NamedTensors with_pretrained(NamedTensors weights, const ModelFile& pretrained,
                             const ReinitPolicy& renewal = {});

}  // namespace ingot
