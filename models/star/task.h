#pragma once

#include "models/family.h"

namespace ingot::star {

DataCheck check_faces(const Settings& settings, const CheckRequest& request);
std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                Runtime& runtime);

}  // namespace ingot::star
