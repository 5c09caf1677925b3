// Kernels that move values between layouts.
#pragma once

#include "kernels/core/skeletons.h"

namespace ingot::kernels {

// Copies `count` channels of every row. If they are the last channels of `to`, it also clears the
// padding that follows them.
struct CopyChannels {
  static constexpr std::string_view name = "copy_channels";
  DType dtype;
  int64_t rows;
  int count;
  bool ends_row;
  Rows to;
  int to_first;
  Rows from;
  int from_first;

  Cost cost() const { return {2 * double(rows) * count * double(size_of(dtype))}; }
};

// to[i] = from[i - shift] for i in [first, end), and 0 elsewhere. It is used on parameters.
struct ShiftElements {
  static constexpr std::string_view name = "shift_elements";
  DType dtype;
  int64_t count;
  int64_t first, end, shift;
  void* to;
  const void* from;
};

// Depth-to-space or its inverse: each row of `coarse` holds a block of `fine`'s rows as channels. A
// pointwise convolution followed by depth-to-space is a transposed convolution whose kernel size
// equals its stride.
struct ShuffleBlocks {
  static constexpr std::string_view name = "shuffle_blocks";
  DType dtype;
  bool to_fine;  // depth-to-space; otherwise space-to-depth
  int samples;
  Index3 coarse_size;
  Index3 block;
  int channels;  // of `fine`
  Rows coarse;
  Rows fine;
  const float* bias = nullptr;
};

// Converts float planes [samples, channels, size] to a channels-last tensor of `dtype`.
struct ToChannelsLast {
  static constexpr std::string_view name = "to_channels_last";
  DType dtype;
  int samples;
  int channels;
  Index3 size;
  Rows y;
  const float* planes;
};

// Keeps the label at the centre of each block of `step` voxels.
struct SubsampleLabels {
  static constexpr std::string_view name = "subsample_labels";
  int samples;
  Index3 size;  // of `from`
  Index3 step;
  int16_t* to;
  const int16_t* from;

  HOST_DEVICE Index3 reduced() const {
    return {size[0] / step[0], size[1] / step[1], size[2] / step[2]};
  }
};

}  // namespace ingot::kernels
