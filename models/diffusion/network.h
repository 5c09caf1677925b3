// AnimeDiffusion's U-Net, which predicts the noise in a picture.
#pragma once

#include "layers/blocks.h"
#include "models/diffusion/description.h"

namespace ingot::diffusion {

struct Denoiser {
  struct Outputs {
    Value bottom, noise;
  };

  // `input` has the noisy picture, the line drawing and the reference. `moves` give the timesteps.
  Outputs operator()(Value input, Value moves);

  Scope scope;
  Architecture architecture;
  float dropout = 0;
  Dropouts dropouts = {};
};

}  // namespace ingot::diffusion
