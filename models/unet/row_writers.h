// Puts the rows that sliding windows give into whole-scan arrays of labels or of probabilities.
#pragma once

#include "io/volume/probabilities.h"
#include "models/config.h"
#include "models/segmentation/sliding_windows.h"
#include "models/unet/preprocess.h"

namespace ingot::unet {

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

// Writes the softmax of the logits, or their sigmoids for regions. Outside the crop, the background
// has probability 1.
RowWriter probability_writer(const ProbabilityPlanes& planes, const Placement& place,
                             const Targets& targets);

// The mean of several models' probabilities on a scan's grid. They are kept as 16-bit fractions,
// since floats for a large scan with many classes would take tens of gigabytes.
class MeanProbabilities {
 public:
  // Refuses if they do not fit the budget or the free memory.
  MeanProbabilities(const Geometry& grid, const Targets& targets, int models,
                    const HostBudget& budget);

  size_t bytes() const { return sums_.size() * sizeof(uint16_t); }
  // Returns a writer that adds one of the models.
  RowWriter writer(const Placement& place);
  void copy_to(const ProbabilityPlanes& planes) const;
  // Returns the label value of each voxel, by the mean of all of these.
  static std::vector<uint16_t> mask_of(std::span<const MeanProbabilities* const> all,
                                       const segmentation::LabelScheme& scheme);

 private:
  Geometry grid_;
  int outputs_;
  bool regions_;
  int models_;
  std::vector<uint16_t> sums_;  // [voxels, outputs]; all 0 outside the crop
};

}  // namespace ingot::unet
