// The pieces of a diffusion step: the losses of the two stages, the batch, and its loader.
#pragma once

#include "models/data/loader.h"
#include "models/diffusion/config.h"
#include "models/diffusion/dataset.h"
#include "models/diffusion/network.h"

namespace ingot::diffusion {

struct DiffusionBatch {
  Value clean, hints;
  Value keys;  // one for each sample
  DType dtype;
};

struct DenoisingLoss {
  Value input;
  Denoiser::Outputs outputs;
  Value loss;
};

// The pre-training loss: the summed squared error of the noise that is predicted after `noising`.
DenoisingLoss denoising_loss(Denoiser& network, const DiffusionBatch& batch, Value noising,
                             Value noise);

// Fine-tuning takes each picture to noise, and samples it back.
struct RoundTrip {
  SamplerSteps inversion;  // empty to start from fresh noise, as prediction does
  SamplerSteps sampling;
  bool recomputes = true;  // otherwise every step's activations are kept for the backward pass
};

// The two halves of fine-tuning. `inverted` takes the pictures to noise, with no gradient.
// `sampling_loss` is `scale` times the summed squared error of what is sampled from `start`.
Value inverted(Denoiser& network, const DiffusionBatch& batch, const RoundTrip& trip);
Value sampling_loss(Denoiser& network, const DiffusionBatch& batch, const RoundTrip& trip,
                    Value start, float scale);

// Returns nothing for pre-training.
std::optional<RoundTrip> round_trip_of(const TrainingConfig& config, const NoiseSchedule& schedule);

// One rank's samples. The step itself draws the noise.
struct Batch {
  Variable clean, hints, keys, noising;
};

// Returns a loader that fills the batch with pictures, hints and timesteps.
std::unique_ptr<DataLoader> make_loader(std::span<const ImagePair> cases,
                                        const TrainingConfig& config,
                                        const Description& description, const Shard& shard,
                                        const Batch& batch, Runtime& runtime);

}  // namespace ingot::diffusion
