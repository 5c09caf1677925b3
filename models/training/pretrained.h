// Starting from another model's weights.
#pragma once

#include "models/model_file.h"

namespace ingot {

// Returns the model that the setting `pretrained` names, if any. Refuses one of another family.
std::optional<ModelFile> read_pretrained(const Settings& settings,
                                         const PendingModels& pending_models = {});

// Copies the pretrained model's mirroring settings, unless the user has set them. That model may
// have labels that mirroring would make wrong, such as left and right organs.
void inherit_mirroring(Settings& settings, const ModelFile& pretrained);

struct ReinitPolicy {
  // Whether the named tensor may stay random if the pretrained model has none of its shape.
  std::function<bool(const std::string& name)> allows = [](const std::string& /*name*/) {
    return false;
  };
  // Keeps those tensors random even if the shapes match, as for a head with other classes.
  bool always = false;
};

// Returns `weights` with the pretrained model's tensors in their place. Warns of those that stay
// random, and refuses if the policy does not allow that.
NamedTensors with_pretrained(NamedTensors weights, const ModelFile& pretrained,
                             const ReinitPolicy& policy = {});

}  // namespace ingot
