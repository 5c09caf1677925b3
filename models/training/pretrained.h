// Starting from another model's weights.
#pragma once

#include "models/model_file.h"

namespace ingot {

// Returns the model that the setting `pretrained` names, if any. Refuses one of another family.
std::optional<ModelFile> read_pretrained(const Settings& settings,
                                         const PendingModels& pending_models = {});

// Gives the settings of mirroring the pretrained model's values, unless the user has set them. That
// model's labels may be of a kind that a mirror makes wrong.
void inherit_mirroring(Settings& settings, const ModelFile& pretrained);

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
