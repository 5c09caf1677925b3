// One training step and one prediction on generated inputs, and how far two devices' results
// differ.
#pragma once

#include "models/family.h"
#include "models/inference_session.h"

namespace ingot::selftest {

// A prediction from a generated input, through the same interfaces as the library's.
struct Prediction {
  enum class Kind : uint8_t { labels, landmarks, objects, colours };

  Kind kind;
  std::vector<float> values;  // but for labels, as shares of the picture's width or of full colour
};

// `size` is a scan's, or a picture's with a depth of 1. An R-Net also gets clicks.
Prediction predict_generated(InferenceSession& session, const Index3& size);

// The share of labels that differ, or else the mean distance between corresponding values.
double difference(const Prediction& got, const Prediction& wanted);

// One step and one prediction of a case, and how far those of two devices differ.
struct Outcome {
  double loss;
  NamedTensors gradients;
  NamedTensors update;  // what the step added to the weights
  Prediction prediction;
};

// It starts from the same weights and batch on any device.
Outcome run_case(const SelfTestCase& small, const Settings& settings, Runtime& runtime);

struct Error {
  const char* name;
  double value;
  double limit;

  bool passes() const { return value <= limit; }
};

// `dtype` is the one that `got` was computed in.
std::vector<Error> errors_of(const Outcome& got, const Outcome& wanted, DType dtype);

}  // namespace ingot::selftest
