#pragma once

#include "models/family.h"

namespace ingot {

// Runs the jobs in order on this thread, while other threads read the next job's input and write
// the previous one's result. Logs each outcome, and throws at the end if any job failed.
void run_jobs(const std::vector<PredictionJob>& jobs);

}  // namespace ingot
