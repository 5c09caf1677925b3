// Sampling: from line drawings and references in memory to coloured pictures, a batch at a time.
#pragma once

#include "engine/graph.h"
#include "engine/parameters.h"
#include "engine/step_params.h"
#include "io/image/picture.h"
#include "kernels/diffusion/hints.h"
#include "models/diffusion/config.h"
#include "models/diffusion/network.h"
#include "models/inference_session.h"

namespace ingot::diffusion {

// It moves each of two places on the diagonal by its offset, and keeps the corners.
kernels::ThinPlate thin_plate(const std::array<float, 2>& places,
                              const std::array<float, 2>& offsets);
kernels::LineFilter line_filter(double stddev);
// With a random warp and filter, and no pictures yet.
kernels::DiffusionSample draw_sample(const kernels::SampleKey& key);

std::vector<std::byte> grey_bytes(const Picture& picture);

// XDoG's lines are a pixel or two wide, and would fade away in a picture that is then shrunk by
// much. So one whose shorter side is over `largest_side` is shrunk before, unless that is 0.
Picture shrunk_for_lines(Picture picture, int largest_side);

struct HintParams {
  int size;
  bool draws_lines, warps;
  int largest_side = 0;  // of a picture that lines are drawn from
};

struct Hints {
  Value hints, clean;
};

// No picture that is warped, or that lines are drawn from, may have over `room` pixels.
Hints make_hints(Value subjects, Value bytes, const HintParams& params, int64_t room);

// The section `prediction`.
struct SamplingOptions {
  SamplingOptions(const Config& config, const NoiseSchedule& schedule);

  SamplerSteps moves;
  uint64_t seed;
  int batch;
};

struct ColourInput {
  Picture subject;  // a line drawing, or else the picture that it is drawn from
  Picture reference;
};

// All at the network's size.
struct ColourResult {
  Picture result;
  Picture line, reference;  // as the network saw them
  Picture original;         // the reference before any warp
};

// A picture's noise and warp depend on the seed and on its subject's pixels alone, and so neither
// on its reference nor on the rest of the batch.
class DiffusionSampler {
 public:
  // It allocates the store if nothing has.
  DiffusionSampler(ParameterStore& store, const Architecture& architecture,
                   const HintParams& params, SamplingOptions options, Runtime& runtime);

  // After this, pictures of up to so many pixels need no allocation.
  void make_room(int64_t pixels);
  // Up to a batch of them.
  std::vector<ColourResult> sample(std::span<const ColourInput> inputs,
                                   const ProgressCallback& on_progress = {});

 private:
  Graph step_graph(ParameterStore& store, const Architecture& architecture) const;
  void upload(std::span<const ColourInput> inputs);

  Runtime& runtime_;
  HintParams params_;
  SamplingOptions options_;
  Variable pictures_, hints_, originals_, subjects_, keys_, moves_, bytes_;
  Program step_;
  StepParamsBuffer plan_;
  int64_t room_ = 0;
  std::optional<Program> start_;
};

// A painter with a model's weights.
class Predictor final : public ColouringSession {
 public:
  // `params`'s size is replaced by the model's, or by prediction.size.
  Predictor(const ModelFile& model, const Config& config, HintParams params, int max_at_once,
            Runtime& runtime);
  // As the section `prediction` says.
  static HintParams params_of(const Config& config);

  int batch() const { return batch_; }
  DiffusionSampler& sampler() { return *sampler_; }
  int size() const override { return size_; }
  Picture colour(Picture line, Picture reference, const ProgressCallback& on_progress) override;

 private:
  ParameterStore store_;
  int size_, batch_;
  std::optional<DiffusionSampler> sampler_;
};

const PredictorSpec& predictor_spec();

}  // namespace ingot::diffusion
