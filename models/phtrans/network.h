// A U-Net whose deeper stages run convolutions and Swin blocks side by side.
#pragma once

#include "io/config/settings.h"
#include "kernels/core/portable.h"
#include "layers/scope.h"

namespace ingot::phtrans {

// The shape of a PHTrans, from a recipe's `network` section.
struct Stage {
  int channels;
  Index3 size;
  Index3 stride;  // from the stage before
  Index3 kernel;
  int heads = 0;
  std::vector<float> drop_paths = {};  // one for each Swin block
};

struct Architecture {
  // Refuses a size that the windows do not tile, with the nearest that they do.
  explicit Architecture(const Settings& settings);

  const Index3& size() const { return stages.front().size; }

  std::vector<Stage> stages;
  Index3 window;
  int convolutions;  // in each stage
  double mlp_ratio;
  bool qkv_bias;
  std::optional<float> qk_scale;
  float channel_dropout, dropout;
  bool deep_supervision;
};

// The logits of each head, from full size down. Only with a `key` is anything dropped.
std::vector<Value> network(const Scope& scope, Value image, const Architecture& architecture,
                           int classes, Value key = {});

// Upstream's loader wants some derived tensors beside the parameters.
NamedTensors with_buffers(NamedTensors weights, const Architecture& architecture);
NamedTensors without_buffers(NamedTensors weights);

}  // namespace ingot::phtrans
