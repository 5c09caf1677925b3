#pragma once

#include "models/onnx/export.h"

namespace ingot::star {

std::vector<ExportedNetwork> exported_networks(const ModelFile& model, const Settings& settings);

}  // namespace ingot::star
