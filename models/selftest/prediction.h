// A prediction from a generated input, through the same interfaces as the library's.
#pragma once

#include "models/deployment.h"

namespace ingot::selftest {

struct Prediction {
  enum class Kind : uint8_t { labels, landmarks, objects, colours };

  Kind kind;
  std::vector<float> values;  // but for labels, as shares of the picture's width or of full colour
};

// `size` is a scan's, or a picture's with a depth of 1. An R-Net also gets clicks.
Prediction predict_generated(InferenceSession& deployment, const Index3& size);

// The share of labels that differ, or else the mean distance between corresponding values.
double difference(const Prediction& got, const Prediction& wanted);

}  // namespace ingot::selftest
