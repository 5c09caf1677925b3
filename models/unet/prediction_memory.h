// The memory that predicting one scan takes.
#pragma once

#include "layers/sliding_windows.h"
#include "models/budget.h"
#include "models/unet/plan.h"

namespace ingot::unet {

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

}  // namespace ingot::unet
