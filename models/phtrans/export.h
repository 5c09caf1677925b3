#pragma once

#include "models/onnx/export.h"

namespace ingot::phtrans {

std::vector<ExportedNetwork> exported_networks(const Model& model, const Settings& settings);

}  // namespace ingot::phtrans
