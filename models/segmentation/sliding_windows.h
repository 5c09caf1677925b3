// Runs a network that takes one patch over a volume of any size. The windows are cut, mirrored,
// blended, resized and labelled on the device, which holds one slab of their logits.
#pragma once

#include "engine/progress_callback.h"
#include "engine/variable.h"
#include "kernels/segmentation/sliding_windows.h"

namespace ingot {

// Evenly spread, and at most `step` patches apart. The axis is at least one patch long.
std::vector<int> window_starts(int size, int patch, double step);

struct WindowNetwork {
  Variable input, logits;  // activations, with any number of samples
  // Each enqueues work that computes `logits` from `input`. Their results are averaged.
  std::vector<std::function<void()>> members;
};

struct SlidingWindowParams {
  double step = 0.5;
  unsigned mirror_axes = 0;  // every combination of these is a pass over each window
  // A mirror of this axis trades each output for its opposite, if those are given.
  int lateral_axis = 0;
  std::vector<int32_t> opposite = {};

  // The result's voxels, along each axis, in rising order.
  std::array<std::vector<kernels::LinearTap>, 3> taps = {};
  bool regions = false;  // see kernels::LabelRing
  bool gives_logits = false;
  // Of the image, and at least two. A window that lies in several such strips runs for each.
  int strip_rows = INT32_MAX;
};

// Of the result.
struct LabelledRow {
  int slice, row;
  std::span<const int16_t> winners;
  std::span<const float> logits;  // [outputs, w], or empty
};
// With logits, it is called on several threads at once.
using RowWriter = std::function<void(const LabelledRow&)>;

// What `slide_windows` allocates on the device, for an image of this size.
struct WindowMemory {
  WindowMemory(const Index3& size, const Index3& patch, int channels, int outputs);

  size_t fixed_bytes, row_bytes;
};

// `image` is [channels, d, h, w]. Overlapping windows are blended in float32, with weights that
// fall off as a Gaussian from each one's centre. No value depends on the strips.
void slide_windows(const HostTensor& image, const WindowNetwork& network,
                   const SlidingWindowParams& params, Device& device, const RowWriter& write,
                   const ProgressCallback& on_progress = {});

}  // namespace ingot
