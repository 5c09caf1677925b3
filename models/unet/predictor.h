// A trained U-Net, or the folds of an ensemble, from a scan in memory to its mask.
#pragma once

#include "engine/parameters.h"
#include "engine/program.h"
#include "io/volume/probabilities.h"
#include "io/volume/volume.h"
#include "models/config.h"
#include "models/inference_session.h"
#include "models/model_file.h"
#include "models/segmentation/postprocessing.h"
#include "models/segmentation/scan.h"
#include "models/segmentation/sliding_windows.h"
#include "models/unet/plan.h"
#include "models/unet/preprocess.h"

namespace ingot::unet {

// The memory that predicting one scan takes.
class PredictionMemory {
 public:
  // `size` is the scan's on the network's grid. `network_bytes` is what the network holds on the
  // host.
  PredictionMemory(const Description& description, int64_t voxels, const Index3& size,
                   size_t network_bytes);

  // Of the host, if that is the device too.
  size_t least() const { return with_rows(min_rows_); }
  // How many rows a strip of logits may have. Refuses if too few fit the budget, or what is free.
  int rows_within(const HostBudget& budget, const Device& device) const;

 private:
  size_t with_rows(int rows) const;
  int rows_on_gpu(const Device& device) const;

  int rows_, patch_rows_, min_rows_;
  WindowMemory windows_;
  size_t in_use_;  // before prediction starts
  size_t while_resampling_, beside_windows_;
};

// Labelled rows, of the cropped scan in the network's axis order, become results on the whole
// scan.
struct Placement {
  Strides strides;  // of the scan that was predicted, in the array that is written
  Box box;
  const Preprocessing& plan;

  int64_t stride(int network_axis) const;
  int64_t row_start(int slice, int row) const;
};

// `mask` holds zeros, and gets label values.
RowWriter mask_writer(std::span<uint16_t> mask, const Placement& place,
                      const segmentation::LabelScheme& scheme);

// Softmax, or with regions sigmoids. Outside the box the background is certain.
RowWriter probability_writer(const ProbabilityPlanes& planes, const Placement& place,
                             const Targets& targets);

// A trained U-Net, or the folds of an ensemble, from a scan in memory to its mask.
class Predictor {
 public:
  // The folds' logits are averaged.
  Predictor(const std::vector<const ModelFile*>& folds, const Config& config, Runtime& runtime);

  const Description& description() const { return description_; }
  const Config& config() const { return config_; }
  // The label value of each voxel. Fills `probabilities` too, if they are given.
  std::vector<uint16_t> segment(const Volume& image,
                                const ProbabilityPlanes* probabilities = nullptr,
                                const ProgressCallback& on_progress = {}) const;

 private:
  WindowNetwork variables_for(int batch) const;
  Graph graph_of(ParameterStore& store, const WindowNetwork& variables) const;
  int usual_batch(const std::vector<const ModelFile*>& folds);

  Runtime& runtime_;
  Description description_;
  Config config_;
  Mirroring mirroring_;
  segmentation::ComponentSteps postprocessing_;

  std::deque<ParameterStore> stores_;
  WindowNetwork windows_;
  size_t host_bytes_ = 0;
};

segmentation::ReadOptions read_options(const Config& config, const Description& description);

// Refuses folds that would not read a scan, or answer, alike.
Description common_description(const std::vector<const ModelFile*>& folds);

const PredictorSpec& predictor_spec();

}  // namespace ingot::unet
