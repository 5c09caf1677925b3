#pragma once

#include "models/deployment.h"

namespace ingot::unet {

std::unique_ptr<Deployment> deploy(const Model& model, const Settings& settings, Runtime& runtime);

}  // namespace ingot::unet
