#pragma once

#include "models/family.h"

namespace ingot::diffusion {

Workload random_pictures(const Settings& recipe, const WorkloadShape& shape, Runtime& runtime);

}  // namespace ingot::diffusion
