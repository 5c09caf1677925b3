// Times a trainer's step, for the benchmarks.
#pragma once

#include "models/training/trainer.h"

namespace ingot {

struct StepTiming {
  std::vector<double> seconds;  // of each step, shortest first
  StepRecord last;

  double median() const { return seconds[seconds.size() / 2]; }
};

// By default it times five seconds' worth of steps, from 3 to 51.
StepTiming time_steps(const Trainer& trainer, std::optional<int> repeats = {});

}  // namespace ingot
