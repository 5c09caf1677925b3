// Labelled rows, of the cropped scan in the network's axis order, become results on the whole
// scan.
#pragma once

#include "io/volume/probabilities.h"
#include "layers/sliding_windows.h"
#include "models/unet/preprocess.h"

namespace ingot::unet {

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

}  // namespace ingot::unet
