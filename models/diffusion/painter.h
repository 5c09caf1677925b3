// Sampling: from line drawings and references in memory to coloured pictures, a batch at a time.
#pragma once

#include "engine/parameters.h"
#include "layers/planned_rows.h"
#include "models/deployment.h"
#include "models/diffusion/description.h"
#include "models/diffusion/subjects.h"

namespace ingot::diffusion {

// The section `prediction`.
struct SamplingOptions {
  SamplingOptions(const Settings& settings, const NoiseSchedule& schedule);

  SamplerSteps moves;
  uint64_t seed;
  int batch;
};

struct Commission {
  Picture subject;  // a line drawing, or else the picture that it is drawn from
  Picture reference;
};

// All at the network's size.
struct Painting {
  Picture result;
  Picture line, reference;  // as the network saw them
  Picture original;         // the reference before any warp
};

// A picture's noise and warp depend on the seed and on its subject's pixels alone, and so neither
// on its reference nor on the rest of the batch.
class Painter {
 public:
  // It allocates the store if nothing has.
  Painter(ParameterStore& store, const Architecture& architecture, const HintParams& params,
          SamplingOptions options, Runtime& runtime);

  // After this, pictures of up to so many pixels need no allocation.
  void make_room(int64_t pixels);
  // Up to a batch of them.
  std::vector<Painting> paint(std::span<const Commission> commissions,
                              const ProgressCallback& on_progress = {});

 private:
  Graph step_graph(ParameterStore& store, const Architecture& architecture) const;
  void upload(std::span<const Commission> commissions);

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
class Colourist final : public ColouringDeployment {
 public:
  // `params`'s size is replaced by the model's, or by prediction.size.
  Colourist(const ModelFile& model, const Settings& settings, HintParams params, int max_at_once,
            Runtime& runtime);
  // As the section `prediction` says.
  static HintParams params_of(const Settings& settings);

  int batch() const { return batch_; }
  Painter& painter() { return *painter_; }
  int size() const override { return size_; }
  Picture colour(Picture line, Picture reference, const ProgressCallback& on_progress) override;

 private:
  ParameterStore store_;
  int size_, batch_;
  std::optional<Painter> painter_;
};

}  // namespace ingot::diffusion
