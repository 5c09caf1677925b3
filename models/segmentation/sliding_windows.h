// Sliding-window inference. The windows are cropped, mirrored, blended, resized and labelled on the
// device, which holds only one slab of the logits at a time.
#pragma once

#include "engine/progress_callback.h"
#include "engine/variable.h"
#include "kernels/segmentation/sliding_windows.h"

namespace ingot {

// Returns evenly spread offsets that are at most `step` patches apart. Needs `size` >= `patch`.
std::vector<int> window_starts(int size, int patch, double step);

struct WindowNetwork {
  Variable input, logits;  // activations, with any number of samples
  // Each enqueues work that computes `logits` from `input`. Their results are averaged.
  std::vector<std::function<void()>> members;
};

struct SlidingWindowParams {
  double step = 0.5;
  unsigned mirror_axes = 0;  // a bit mask; each subset of these axes is one pass
  // Mirroring this axis swaps output i with opposite[i], if `opposite` is given.
  int lateral_axis = 0;
  std::vector<int32_t> opposite = {};

  // For each axis, the taps that resize the blended logits to the result, in ascending order.
  std::array<std::vector<kernels::LinearTap>, 3> taps = {};
  bool regions = false;  // see kernels::LabelRing
  bool gives_logits = false;
  // If not 0, the image's last channel holds labels, which the network takes as this many one-hot
  // channels.
  int one_hot_classes = 0;
  // The maximum number of image rows to blend at once, which bounds memory. It must be at least 2.
  // A window that overlaps several strips runs once for each.
  int strip_rows = INT32_MAX;
};

// One row of the result. `winners` holds the output that each voxel takes.
struct LabelledRow {
  int slice, row;
  std::span<const int16_t> winners;
  std::span<const float> logits;  // [outputs, w], or empty
};
// With `gives_logits`, the writer is called on several threads at once.
using RowWriter = std::function<void(const LabelledRow&)>;

// What `slide_windows` allocates on the device, for an image of this size.
struct WindowMemory {
  WindowMemory(const Index3& size, const Index3& patch, int channels, int outputs);

  size_t fixed_bytes, row_bytes;
};

// `image` is [channels, d, h, w]. Overlapping windows are blended in float32, with Gaussian weights
// about each one's centre. The result does not depend on `strip_rows`.
void slide_windows(const HostTensor& image, const WindowNetwork& network,
                   const SlidingWindowParams& params, Device& device, const RowWriter& write,
                   const ProgressCallback& on_progress = {});

}  // namespace ingot
