// The shape of a PHTrans, from a recipe's `network` section.
#pragma once

#include "io/config/settings.h"
#include "kernels/core/portable.h"

namespace ingot::phtrans {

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

}  // namespace ingot::phtrans
