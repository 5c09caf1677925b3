#pragma once

#include "models/onnx/export.h"

namespace ingot::deepigeos {

std::vector<ExportedNetwork> exported_networks(const ModelFile& model);

}  // namespace ingot::deepigeos
