// Segments a scan in memory with a trained U-Net, or with an ensemble of its folds.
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
  // `voxels` counts the scan's own voxels, and `size` is its size on the network's grid.
  // `network_bytes` is the host memory that the network holds.
  PredictionMemory(const Description& description, int64_t voxels, const Index3& size,
                   size_t network_bytes);

  // The minimum host memory for predicting on the CPU.
  size_t min_bytes() const { return with_rows(min_rows_); }
  // Returns how many rows a strip of logits may have. Refuses if even the minimum exceeds the
  // budget or the free memory.
  int rows_within(const HostBudget& budget, const Device& device) const;

 private:
  size_t with_rows(int rows) const;
  int rows_on_gpu(const Device& device) const;

  int rows_, patch_rows_, min_rows_;
  WindowMemory windows_;
  size_t in_use_;  // before prediction starts
  size_t while_resampling_, beside_windows_;
};

// Maps rows of the cropped scan, in the network's axis order, to offsets in a whole-scan array.
struct Placement {
  Strides strides;  // from the predicted scan's grid into the output array
  Box box;
  const Preprocessing& plan;

  int64_t stride(int network_axis) const { return strides.steps[plan.transpose[network_axis]]; }
  int64_t row_start(int slice, int row) const {
    return strides.at(box.first) + slice * stride(0) + row * stride(1);
  }
};

// Writes label values into `mask`, which must start as zeros.
RowWriter mask_writer(std::span<uint16_t> mask, const Placement& place,
                      const segmentation::LabelScheme& scheme);

class Predictor {
 public:
  // The folds' logits are averaged.
  Predictor(const std::vector<const ModelFile*>& folds, const Config& config, Runtime& runtime);

  const Description& description() const { return description_; }
  const Config& config() const { return config_; }
  // Returns the label value of each voxel, and fills `probabilities` if it is given.
  std::vector<uint16_t> segment(const Volume& image,
                                const ProbabilityPlanes* probabilities = nullptr,
                                const ProgressCallback& on_progress = {}) const;

 private:
  WindowNetwork variables_for(int batch) const;
  Graph graph_of(ParameterStore& store, const WindowNetwork& variables) const;
  int default_batch(const std::vector<const ModelFile*>& folds);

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

// Returns the description that the folds of an ensemble share. Refuses folds that differ in their
// preprocessing, network or labels.
Description common_description(const std::vector<const ModelFile*>& folds);

const PredictorSpec& predictor_spec();

}  // namespace ingot::unet
