// The host memory that predicting one scan takes.
#pragma once

#include "models/budget.h"
#include "models/unet/plan.h"

namespace ingot::unet {

class PredictionMemory {
 public:
  // `size` is the scan's on the network's grid. `network_bytes` is what the network holds on the
  // host.
  PredictionMemory(const Description& description, int64_t voxels, const Index3& size,
                   size_t network_bytes);

  size_t least() const { return with_rows(std::max(patch_rows_ / 4, 2)); }
  // How many rows a strip of logits may have. Refuses if the budget, or what is free, is under
  // `least`.
  int rows_within(const HostBudget& budget) const;

 private:
  size_t with_rows(int rows) const;

  int rows_, patch_rows_;
  size_t in_use_;  // before prediction starts
  size_t while_resampling_, beside_strip_, row_bytes_;
};

}  // namespace ingot::unet
