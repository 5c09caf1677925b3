#pragma once

#include "models/family.h"

namespace ingot::phtrans {

Workload random_scans(const Settings& recipe, const WorkloadShape& shape, Runtime& runtime);

}  // namespace ingot::phtrans
