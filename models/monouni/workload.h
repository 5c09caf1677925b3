#pragma once

#include "models/family.h"

namespace ingot::monouni {

Workload random_frames(const Settings& recipe, const WorkloadShape& shape, Runtime& runtime);

}  // namespace ingot::monouni
