// A U-Net whose deeper stages run convolutions and Swin blocks side by side.
#pragma once

#include "io/config/settings.h"
#include "kernels/core/portable.h"
#include "layers/scope.h"

namespace ingot::phtrans {

struct Stage {
  int channels;
  Index3 size;
  Index3 stride;  // from the stage before
  Index3 kernel;
  int heads = 0;
  std::vector<float> drop_paths = {};  // one for each Swin block
};

// The shape of a PHTrans, from a recipe's `network` section.
struct Architecture {
  // Refuses a size that the attention windows do not tile, and suggests the nearest valid ones.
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

// Returns the logits of each head, from full size down. Dropout and stochastic depth apply only if
// a random `key` is given.
std::vector<Value> network(const Scope& scope, Value image, const Architecture& architecture,
                           int classes, Value key = {});

// These add and remove Swin's derived buffers, which upstream's state_dict must contain.
NamedTensors with_buffers(NamedTensors weights, const Architecture& architecture);
NamedTensors without_buffers(NamedTensors weights);

}  // namespace ingot::phtrans
