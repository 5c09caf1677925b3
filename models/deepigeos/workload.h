// The step that `ingot bench` times. R-Net's includes its P-Net, its clicks and its geodesic maps.
#pragma once

#include "models/family.h"

namespace ingot::deepigeos {

Workload random_workload(const Settings& settings, const WorkloadShape& shape, Runtime& runtime);

}  // namespace ingot::deepigeos
