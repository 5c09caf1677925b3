#pragma once

#include "models/deployment.h"

namespace ingot::phtrans {

std::unique_ptr<Deployment> deploy(const Model& model, const Settings& settings, Runtime& runtime);

}  // namespace ingot::phtrans
