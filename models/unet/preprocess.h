// nnU-Net's preprocessing, from a scan to the network's input.
#pragma once

#include "io/volume/volume.h"
#include "kernels/core/device.h"
#include "models/segmentation/box.h"
#include "models/segmentation/resample.h"
#include "models/unet/plan.h"

namespace ingot::unet {

using segmentation::Box;

// Returns the bounding box, in the file's axis order, of the voxels where any channel is not 0. For
// a blank image it is the whole volume.
Box nonzero_box(const Volume& image);

// Returns how a cropped volume is resized to the plan's spacing, in the network's axis order.
// `size` and `spacing` are in the file's order. Refuses a result of over kMaxVoxels.
segmentation::Resizing resizing_for(const Index3& size, const Vector3& spacing,
                                    const Preprocessing& plan);

// Returns how the network's logits are resized to that cropped volume again.
segmentation::Resizing resizing_back(const Index3& size, const Vector3& spacing,
                                     const Preprocessing& plan);

struct Preprocessed {
  HostTensor image;   // float [channels, d, h, w]
  HostTensor labels;  // int16 [d, h, w] or empty; kOutsideLabel outside the nonzero mask
};

// Transposes, crops to `box`, normalises and resamples. The last two run on `device`, or with none,
// on the calling thread.
Preprocessed preprocess(const Volume& image, const Box& box, std::span<const int16_t> labels,
                        const Preprocessing& plan, Device* device = nullptr,
                        segmentation::LabelVote vote = segmentation::LabelVote::majority);
// Returns a first stage's labels as `preprocess` would with LabelVote::arg_max.
std::vector<int16_t> preprocess_previous_stage(const Volume& image, const Box& box,
                                               std::span<const int16_t> labels,
                                               const Preprocessing& plan);

}  // namespace ingot::unet
