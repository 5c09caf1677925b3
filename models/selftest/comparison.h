// One step and one prediction of a case, and how far those of two devices differ.
#pragma once

#include "models/selftest/cases.h"
#include "models/selftest/prediction.h"

namespace ingot::selftest {

struct Outcome {
  double loss;
  NamedTensors gradients;
  NamedTensors update;  // what the step added to the weights
  Prediction prediction;
};

// It starts from the same weights and batch on any device.
Outcome run_case(const Case& small, const Settings& settings, Runtime& runtime);

struct Error {
  const char* name;
  double value;
  double limit;

  bool passes() const { return value <= limit; }
};

// `dtype` is the one that `got` was computed in.
std::vector<Error> errors_of(const Outcome& got, const Outcome& wanted, DType dtype);

}  // namespace ingot::selftest
