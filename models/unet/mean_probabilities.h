// Averages the probabilities of an ensemble's models.
#pragma once

#include "models/config.h"
#include "models/unet/row_writers.h"

namespace ingot::unet {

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
