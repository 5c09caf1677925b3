#pragma once

#include "models/model.h"
#include "models/monouni/options.h"

namespace ingot::monouni {

// Puts what a whole model or a backbone has over the store's random weights. Warns of a frozen part
// that keeps any of those.
void load_first_weights(const ParameterStore& store, const std::optional<ModelFile>& pretrained,
                        const TrainingOptions& options);

}  // namespace ingot::monouni
