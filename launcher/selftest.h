// Runs one training step and one prediction on generated inputs, to compare two devices.
#pragma once

#include "models/family.h"
#include "models/inference_session.h"

namespace ingot::selftest {

// A prediction from a generated input, through the same interfaces as the library's.
struct Prediction {
  enum class Kind : uint8_t { labels, landmarks, objects, colours };

  Kind kind;
  std::vector<float> values;  // labels, or else fractions of the picture's width or of 255
};

// `size` is a scan's, or a picture's with a depth of 1. An interactive model also gets clicks.
Prediction predict_generated(InferenceSession& session, const Index3& size);

// Returns the fraction of labels that differ, the median distance from each object to its nearest
// match, or else the mean absolute difference.
double difference(const Prediction& got, const Prediction& wanted);

// The results of one self-test case on one device.
struct Outcome {
  double loss;
  NamedTensors gradients;
  NamedTensors update;  // what the step added to the weights
  Prediction prediction;
};

// Runs a case, from the same weights and batch on every device.
Outcome run_case(const SelfTestCase& test_case, const Settings& settings, Runtime& runtime);

struct Error {
  const char* name;
  double value;
  double limit;

  bool passes() const { return value <= limit; }
};

// Compares two outcomes. `dtype` is the precision of `got`, and chooses the tolerances.
std::vector<Error> errors_of(const Outcome& got, const Outcome& wanted, DType dtype);

}  // namespace ingot::selftest
