#pragma once

#include "models/family.h"

namespace ingot {

// Runs the jobs in order on this thread, while other threads read the next job's input and write
// the previous one's result. Logs each outcome, passes a list of them all to `report`, and then
// throws if any job failed.
void run_jobs(const Prediction& prediction, const std::function<void(const Json&)>& report = {});

}  // namespace ingot
