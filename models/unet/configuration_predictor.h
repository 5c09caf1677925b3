// Runs the sliding windows of one of nnU-Net's configurations, and averages the logits of its
// folds.
#pragma once

#include <deque>

#include "engine/parameters.h"
#include "engine/program.h"
#include "models/unet/row_writers.h"

namespace ingot::unet {

// Returns the description that the folds share. Refuses folds that differ in their preprocessing,
// network or labels.
Description common_description(const Folds& folds);

// Returns the mirroring that a prediction averages over.
Mirroring mirroring_at_inference(const Config& config, const Description& description);

class ConfigurationPredictor {
 public:
  struct Request {
    // Makes the writer that receives the rows, given where they lie in the scan.
    std::function<RowWriter(const Placement&)> writer_for;
    bool gives_logits = false;
    size_t other_bytes = 0;  // the host memory that the caller holds, beside this predictor's
    ProgressCallback on_progress = {};
  };

  ConfigurationPredictor(const Folds& folds, const Config& config, Runtime& runtime);

  const Description& description() const { return description_; }
  size_t host_bytes() const { return host_bytes_; }

  // A cascade runs its first stage first.
  void predict(const Volume& image, const Request& request) const;
  // Returns each voxel's label, as an index into the scheme's values.
  std::vector<int16_t> labels(const Volume& image, size_t other_bytes = 0,
                              const ProgressCallback& on_progress = {}) const;

 private:
  WindowNetwork variables_for(int batch) const;
  Graph graph_of(ParameterStore& store, const WindowNetwork& variables) const;
  int default_batch(const Folds& folds);
  HostTensor network_input(const Volume& image, const Box& box,
                           std::span<const int16_t> previous_stage) const;

  Runtime& runtime_;
  Description description_;
  Config config_;
  Mirroring mirroring_;
  std::unique_ptr<ConfigurationPredictor> lowres_;

  std::deque<ParameterStore> stores_;
  WindowNetwork windows_;
  size_t host_bytes_ = 0;
};

}  // namespace ingot::unet
