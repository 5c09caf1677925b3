// How a cascade's model file carries its first stage.
#pragma once

#include "models/unet/plan.h"

namespace ingot::unet {

// Adds the weights and the description of a 3d_lowres model, and the mirroring that it trained
// with.
void carry_lowres(ModelFile& cascade, const ModelFile& lowres);

// Returns the weights without those of any carried stage.
NamedTensors own_weights(const ModelFile& model);
// Returns the stage that each fold carries, whose settings are only those of its mirroring.
std::vector<ModelFile> carried_lowres(const Folds& folds);
// Returns the settings for predicting with that stage, given those for the cascade.
Config config_of_carried(const ModelFile& lowres, const Config& config);

// Refuses a first stage that does not fit the second.
void check_stages_fit(const Description& lowres, const Description& cascade);

}  // namespace ingot::unet
