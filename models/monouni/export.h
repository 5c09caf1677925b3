#pragma once

#include "models/family.h"

namespace ingot::monouni {

std::vector<ExportedNetwork> exported_networks(const Model& model, const Settings& settings);

}  // namespace ingot::monouni
