#pragma once

#include "models/deployment.h"

namespace ingot::unet {

std::unique_ptr<InferenceSession> deploy(const ModelFile& model, const Settings& settings,
                                         Runtime& runtime);

}  // namespace ingot::unet
