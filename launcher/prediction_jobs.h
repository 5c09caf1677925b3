#pragma once

#include "models/family.h"

namespace ingot {

// Runs them in order on this thread, while others read the next and write the last. It reports
// each, and throws at the end if any has failed.
void run_jobs(const std::vector<PredictionJob>& jobs);

}  // namespace ingot
