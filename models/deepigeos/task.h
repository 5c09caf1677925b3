// A training run of P-Net or R-Net.
#pragma once

#include "models/family.h"

namespace ingot::deepigeos {

DataCheck check_data(const Settings& settings, const CheckRequest& request);
std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                Runtime& runtime);

}  // namespace ingot::deepigeos
