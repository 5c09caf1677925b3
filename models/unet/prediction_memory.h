#pragma once

#include "models/config.h"
#include "models/segmentation/sliding_windows.h"
#include "models/unet/plan.h"

namespace ingot::unet {

// The memory that predicting one scan takes.
class PredictionMemory {
 public:
  // `voxels` counts the scan's own voxels, and `size` is its size on the network's grid.
  // `network_bytes` is the host memory that the networks hold, with any sums of probabilities.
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

}  // namespace ingot::unet
