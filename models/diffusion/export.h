#pragma once

#include "models/onnx/export.h"

namespace ingot::diffusion {

// The denoiser. The moves of the sampler that the settings choose are in its metadata.
std::vector<ExportedNetwork> exported_networks(const ModelFile& model, const Settings& settings);

}  // namespace ingot::diffusion
