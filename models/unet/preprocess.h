// From a scan to a network's input.
#pragma once

#include "io/volume/volume.h"
#include "models/segmentation/box.h"
#include "models/segmentation/resample.h"
#include "models/unet/plan.h"

namespace ingot::unet {

using segmentation::Box;

// Around the voxels where any channel is not 0, in the file's axis order. If there are none, all.
Box nonzero_box(const Volume& image);

// From a cropped volume, in the network's axis order, to the plan's spacing. `size` and `spacing`
// are in the file's order. Refuses a result past the limit on voxels.
segmentation::Resizing resizing_for(const Index3& size, const Vector3& spacing,
                                    const Preprocessing& plan);

struct Preprocessed {
  HostTensor image;  // float [channels, d, h, w]
  HostTensor
      labels;  // int16 [d, h, w], with kOutsideLabel outside the nonzero mask; empty without labels
};

// Transposes, crops to `box`, normalises and resamples.
Preprocessed preprocess(const Volume& image, const Box& box, std::span<const int16_t> labels,
                        const Preprocessing& plan, int threads = 1);

}  // namespace ingot::unet
