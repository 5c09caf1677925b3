#pragma once

#include "models/deployment.h"

namespace ingot::phtrans {

std::unique_ptr<InferenceSession> deploy(const ModelFile& model, const Settings& settings,
                                         Runtime& runtime);

}  // namespace ingot::phtrans
