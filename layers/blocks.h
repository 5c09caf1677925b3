// Layers, with their parameters named and shaped as in PyTorch.
#pragma once

#include "layers/scope.h"

namespace ingot {

struct ConvOptions {
  int channels;
  Index3 kernel = {1, 1, 1};  // odd; the padding keeps the size at stride 1
  Index3 stride = {1, 1, 1};
  float init_slope = 0;  // of the leaky ReLU that He's initialisation allows for
};

Value conv(const Scope& scope, Value x, const ConvOptions& options);
// A transposed convolution whose kernel is its stride.
Value upsample(const Scope& scope, Value x, const ConvOptions& options);
Value instance_norm(const Scope& scope, Value x);
Value leaky_relu(Value x, float slope);
Value concatenate(Value first, Value second);

}  // namespace ingot
