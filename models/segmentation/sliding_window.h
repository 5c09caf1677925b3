// Runs a network that takes one patch over a volume of any size, holding one slab of its results.
#pragma once

#include "engine/host_tensor.h"
#include "kernels/cpu/thread_pool.h"

namespace ingot::segmentation {

// Evenly spread, and at most `step` patches apart. The axis is at least one patch long.
std::vector<int> window_starts(int size, int patch, double step);

struct WindowNetwork {
  Index3 patch;
  double step;
  int outputs;
  std::function<void(const HostTensor&)> run;  // takes float [1, channels, patch]
  // One output of the last run. A patch of many classes would be too large to take at once.
  std::function<void(int output, std::span<float> logits)> fetch;
};

// The Gaussian and the grid of windows are both separable, so the weights can be made to sum to 1
// along each axis alone, and no volume of weights is needed.
struct AxisWindow {
  int start;  // negative where a short axis is padded
  std::vector<float> weights;
};

// The logits of a strip of rows, slice by slice. Overlapping windows are blended in float32, with
// weights that fall off as a Gaussian from each one's centre. No value depends on the strip.
class BlendedStrip {
 public:
  // `image` is [channels, d, h, w].
  BlendedStrip(const HostTensor& image, const WindowNetwork& network, int first_row, int rows,
               cpu::ThreadPool& pool);
  static size_t bytes_per_row(const Index3& size, const Index3& patch, int outputs);

  // Runs the windows that reach this slice. It and the one before it can then be read.
  void complete(int slice);
  const float* row(int output, int slice, int row) const {
    return &sums_[offset_of(output, slice, row)];
  }

 private:
  using Window = std::array<const AxisWindow*, 3>;

  int64_t offset_of(int output, int slice, int row) const {
    return ((int64_t{slice % slices_} * network_.outputs + output) * rows_ + row - first_row_) *
           size_[2];
  }
  void cut(const Window& window);
  void add(const Window& window, int output);

  const HostTensor& image_;
  const WindowNetwork& network_;
  cpu::ThreadPool& pool_;
  Index3 size_;
  int first_row_, rows_, slices_;
  std::array<std::vector<AxisWindow>, 3> windows_;
  size_t layers_done_ = 0;
  int cleared_slices_ = 0;
  HostTensor input_;           // its padding stays zero
  std::vector<float> logits_;  // one output's
  std::vector<float> sums_;    // a ring of slices
};

}  // namespace ingot::segmentation
