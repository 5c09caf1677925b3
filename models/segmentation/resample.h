// Resizes volumes as nnU-Net does. From n voxels to m, output j samples the input at (j + 0.5) n /
// m - 0.5, with edge padding and no anti-aliasing.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "io/volume/geometry.h"
#include "kernels/segmentation/sliding_windows.h"

namespace ingot::segmentation {

struct Resizing {
  Index3 from;
  Index3 to;
  // An axis whose slices are so far apart that blending them would invent anatomy. It is resized by
  // nearest neighbour.
  std::optional<int> coarse_axis = {};
};

// Returns the one axis that is over three times as coarse as the finest, if there is one.
std::optional<int> coarse_axis(const Vector3& source_spacing, const Vector3& target_spacing);

// Returns the taps with which the device resizes logits along each axis.
std::array<std::vector<kernels::LinearTap>, 3> linear_taps(const Resizing& resizing);

// How a voxel gets its label from the interpolated one-hot channels.
enum class LabelVote : uint8_t {
  majority,  // the highest label that reaches 0.5, or else 0, as in older batchgenerators
  arg_max    // as in its 0.25.5; a tie goes to the nearest voxel's label, or else to the lowest
};
std::vector<int16_t> resize_labels(std::span<const int16_t> labels, const Resizing& resizing,
                                   LabelVote vote = LabelVote::majority);

}  // namespace ingot::segmentation
