#pragma once

#include "models/family.h"

namespace ingot::star {

Workload random_faces(const Settings& settings, const WorkloadShape& shape, Runtime& runtime);

}  // namespace ingot::star
