// The losses of the two stages.
#pragma once

#include "models/diffusion/network.h"

namespace ingot::diffusion {

struct Lesson {
  Value clean, hints;
  Value keys;  // one for each sample
  DType dtype;
};

struct DenoisingLoss {
  Value input;
  Denoiser::Outputs outputs;
  Value loss;
};

// Pre-training: the summed squared error of the noise that is predicted after `noising`.
DenoisingLoss denoising_loss(Denoiser& network, const Lesson& lesson, Value noising, Value noise);

struct RoundTrip {
  SamplerSteps inversion;  // empty to start from fresh noise, as prediction does
  SamplerSteps sampling;
  bool recomputes = true;  // otherwise every step's activations wait for the backward pass
};

// These two are fine-tuning. The first takes the pictures to noise, with no gradient. The second is
// `scale` times the summed squared error of what is sampled from there.
Value inverted(Denoiser& network, const Lesson& lesson, const RoundTrip& trip);
Value sampling_loss(Denoiser& network, const Lesson& lesson, const RoundTrip& trip, Value start,
                    float scale);

}  // namespace ingot::diffusion
