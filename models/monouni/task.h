#pragma once

#include "models/family.h"

namespace ingot::monouni {

DataCheck check_frames(const Settings& settings, const CheckRequest& request);
std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                Runtime& runtime);

}  // namespace ingot::monouni
