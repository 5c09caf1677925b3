// A trained U-Net, or the folds of an ensemble, from a scan in memory to its mask.
#pragma once

#include "engine/parameters.h"
#include "engine/program.h"
#include "io/volume/volume.h"
#include "models/budget.h"
#include "models/model.h"
#include "models/segmentation/postprocessing.h"
#include "models/segmentation/scan.h"
#include "models/unet/mirroring.h"
#include "models/unet/row_writers.h"

namespace ingot::unet {

// Refuses bad values among the `prediction` settings.
struct PredictionOptions {
  bool mirror;
  double window_step;
  bool save_probabilities;
  std::optional<int> batch;  // of windows and their mirror images
  HostBudget budget;

  explicit PredictionOptions(const Settings& settings)
      : mirror(settings.flag("prediction.mirror")),
        window_step(settings.number("prediction.window_step", 0.05, 1)),
        save_probabilities(settings.flag("prediction.save_probabilities")),
        budget(settings) {
    if (!settings.is_auto("prediction.batch_size"))
      batch = int(settings.integer("prediction.batch_size", 1, 64));
  }
};

class Predictor {
 public:
  // The folds' logits are averaged.
  Predictor(const std::vector<const ModelFile*>& folds, const Settings& settings, Runtime& runtime);

  const Description& description() const { return description_; }
  const PredictionOptions& options() const { return options_; }
  // The label value of each voxel. Fills `probabilities` too, if they are given.
  std::vector<uint16_t> segment(const Volume& image,
                                const ProbabilityPlanes* probabilities = nullptr,
                                const ProgressCallback& on_progress = {}) const;

 private:
  WindowNetwork variables_for(int batch) const;
  Graph graph_of(ParameterStore& store, const WindowNetwork& variables) const;
  int usual_batch(const std::vector<const ModelFile*>& folds, bool deterministic);

  Runtime& runtime_;
  Description description_;
  PredictionOptions options_;
  Mirroring mirroring_;
  segmentation::ComponentSteps postprocessing_;
  int threads_;
  std::deque<ParameterStore> stores_;
  WindowNetwork windows_;
  size_t host_bytes_ = 0;
};

segmentation::ReadOptions read_options(const Settings& settings, const Description& description);

// Refuses folds that would not read a scan, or answer, alike.
Description common_description(const std::vector<const ModelFile*>& folds);

}  // namespace ingot::unet
