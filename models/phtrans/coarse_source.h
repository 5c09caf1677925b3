// The coarse model that a fine model's file carries.
#pragma once

#include "models/model.h"
#include "models/phtrans/description.h"

namespace ingot::phtrans {

// The one that `coarse.model` names, if this command sets that or there is no `stored` model yet.
// Otherwise the one that `stored` carries.
std::optional<ModelFile> find_coarse(const Settings& settings, const ModelFile* stored,
                                     const PendingModels& pending_models = {});

ModelFile with_coarse(ModelFile fine, const std::optional<ModelFile>& coarse);
// Without the buffers, and without those of a coarse model.
NamedTensors own_parameters(const ModelFile& model);

// Refuses a coarse model that records another orientation than the fine one's.
void check_same_orientation(const ModelFile& coarse, const std::string& orientation);

}  // namespace ingot::phtrans
