#pragma once

#include "models/family.h"

namespace ingot::monouni {

std::vector<ExportedNetwork> exported_networks(const ModelFile& model, const Settings& settings);

}  // namespace ingot::monouni
