// A trained U-Net, from a scan in memory to its mask.
#pragma once

#include "engine/parameters.h"
#include "engine/program.h"
#include "io/volume.h"
#include "models/model.h"
#include "models/unet/mirroring.h"

namespace ingot::unet {

// Refuses bad values among the `prediction` settings.
struct PredictionOptions {
  bool mirror;
  double window_step;

  explicit PredictionOptions(const Settings& settings)
      : mirror(settings.flag("prediction.mirror")),
        window_step(settings.number("prediction.window_step", 0.05, 1)) {}
};

class Predictor {
 public:
  Predictor(const Model& model, const Settings& settings, Runtime& runtime);

  const Description& description() const { return description_; }
  // The label value of each voxel.
  std::vector<uint16_t> segment(const Volume& image) const;

 private:
  Graph window_graph(DType dtype);
  HostTensor source_channels(int lateral_axis) const;

  Description description_;
  PredictionOptions options_;
  Mirroring mirroring_;
  ParameterStore store_;
  Variable window_, source_channels_, logits_;
  std::unique_ptr<Program> program_;
};

}  // namespace ingot::unet
