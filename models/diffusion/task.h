#pragma once

#include "models/family.h"

namespace ingot::diffusion {

DataCheck check_pictures(const Settings& settings, const CheckRequest& request);
std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                Runtime& runtime);

}  // namespace ingot::diffusion
