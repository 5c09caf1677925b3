// A trained model, as the commands and the library open it.
#pragma once

#include "models/model.h"

namespace ingot {

// A model file, a run folder, or a folder of folds: by default all of those that have a number.
ModelFile open_model(const fs::path& path, const std::vector<std::string>& chosen_folds = {});

// For a family that has none.
void refuse_ensemble(const ModelFile& model);

// The model's own, after `change`. Refuses a change that only training could follow.
Settings settings_for_use(const ModelFile& model,
                          const std::function<Settings(const Settings&)>& change);

}  // namespace ingot
