// Puts the rows that sliding windows give into whole-scan arrays of labels or of probabilities.
#pragma once

#include "io/volume/probabilities.h"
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

// Refuses a row whose logits hold NaN.
void check_defined(const LabelledRow& row);
// Returns [outputs, width]: the softmax of the row's logits, or their sigmoids for regions.
std::vector<float> probabilities_of(const LabelledRow& row, bool regions);

// Writes label values into `mask`, which must start as zeros.
RowWriter mask_writer(std::span<uint16_t> mask, const Placement& place,
                      const segmentation::LabelScheme& scheme);

// Writes probabilities into `planes`. Outside the crop, the background has probability 1.
RowWriter probability_writer(const ProbabilityPlanes& planes, const Placement& place,
                             const Targets& targets);

}  // namespace ingot::unet
