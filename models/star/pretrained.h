// Starting from another model's weights.
#pragma once

#include "io/settings.h"
#include "models/model.h"

namespace ingot::star {

// Nothing if the setting `pretrained` is empty.
std::optional<Model> read_pretrained(const Settings& settings);

// Takes each tensor whose name and shape fit, and says which do not, such as the heads for other
// points.
NamedTensors with_pretrained(NamedTensors weights, const Model& pretrained);

}  // namespace ingot::star
