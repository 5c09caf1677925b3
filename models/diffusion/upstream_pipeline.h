// The JSON file of upstream's runner.
#pragma once

#include "models/pipeline.h"

namespace ingot::diffusion {

bool is_upstream_pipeline(const Json& tree);
// For a host with so many GPUs.
Pipeline from_upstream(const Json& tree, int gpus);

}  // namespace ingot::diffusion
