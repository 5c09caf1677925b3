#pragma once

#include "models/family.h"

namespace ingot {

// Runs this rank's share of the jobs in order on this thread, while other threads read the next
// job's input and write the previous one's result, and logs each outcome. The first rank then
// passes a list of all outcomes to `report`, and throws if any job failed.
void run_jobs(const Prediction& prediction, const std::function<void(const Json&)>& report = {},
              const ProcessGroup& group = {});

}  // namespace ingot
