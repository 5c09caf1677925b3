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

// Returns the thin-plate spline that shifts two points on the diagonal by their offsets, and keeps
// the corners fixed.
kernels::ThinPlate thin_plate(const std::array<float, 2>& places,
                              const std::array<float, 2>& offsets);
kernels::LineFilter line_filter(double stddev);
// Returns a sample with a random warp and XDoG filter. The caller sets its pictures.
kernels::DiffusionSample draw_sample(const kernels::SampleKey& key);

std::vector<std::byte> grey_bytes(const Picture& picture);

// Shrinks a picture whose shorter side is over `largest_side`, unless that is 0. XDoG's lines are a
// pixel or two wide, so they would fade if they were drawn first and then shrunk by much.
Picture shrunk_for_lines(Picture picture, int largest_side);

struct HintParams {
  int size;
  bool draws_lines, warps;
  int largest_side = 0;  // of a picture that lines are drawn from
};

struct Hints {
  Value hints;  // the line drawing and the reference, which condition the network
  Value clean;  // the colour picture, without any warp
};

// Emits the ops that draw lines, warp references and resize both. `capacity` bounds the pixels of
// any picture that is warped or that lines are drawn from.
Hints make_hints(Value samples, Value bytes, const HintParams& params, int64_t capacity);

// The sampler that the `prediction` settings ask for.
struct SamplingOptions {
  SamplingOptions(const Config& config, const NoiseSchedule& schedule);

  SamplerSteps steps;
  uint64_t seed;
  int batch;
};

struct ColourInput {
  Picture line_source;  // a line drawing, or else the picture that it is drawn from
  Picture reference;
};

// All of these pictures have the network's size.
struct ColourResult {
  Picture result;
  Picture line, reference;  // as the network saw them
  Picture original;         // the reference before any warp
};

// A picture's noise and warp depend only on the seed and on the pixels of its `line_source`, and
// not on its reference or on the rest of the batch.
class DiffusionSampler {
 public:
  // Allocates `store` if it has no memory yet.
  DiffusionSampler(ParameterStore& store, const Architecture& architecture,
                   const HintParams& params, SamplingOptions options, Runtime& runtime);

  int batch() const { return options_.batch; }
  int size() const { return params_.size; }
  // After this call, inputs of up to `pixels` pixels need no allocation.
  void reserve(int64_t pixels);
  // Colours up to `batch()` inputs.
  std::vector<ColourResult> sample(std::span<const ColourInput> inputs,
                                   const ProgressCallback& on_progress = {});

 private:
  Graph step_graph(ParameterStore& store, const Architecture& architecture) const;
  void upload(std::span<const ColourInput> inputs);

  Runtime& runtime_;
  HintParams params_;
  SamplingOptions options_;
  Variable pictures_, hints_, originals_, samples_, keys_, coefficients_, bytes_;
  Program step_;
  StepParamsBuffer step_params_;
  int64_t capacity_ = 0;
  std::optional<Program> start_;
};

// A sampler with a trained model's weights.
class Predictor final : public ColouringSession {
 public:
  // The size in `params` is replaced by the model's, or by prediction.size.
  Predictor(const ModelFile& model, const Config& config, HintParams params, int max_at_once,
            Runtime& runtime);
  // Returns the hint parameters that the `prediction` settings ask for.
  static HintParams params_of(const Config& config);

  DiffusionSampler& sampler() { return *sampler_; }
  int size() const override { return sampler_->size(); }
  Picture colour(Picture line, Picture reference, const ProgressCallback& on_progress) override;

 private:
  ParameterStore store_;
  std::optional<DiffusionSampler> sampler_;
};

const PredictorSpec& predictor_spec();

}  // namespace ingot::diffusion
