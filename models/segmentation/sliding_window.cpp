#include "models/segmentation/sliding_window.h"

#include <cmath>
#include <ranges>

namespace ingot::segmentation {
namespace {

std::vector<AxisWindow> windows_along(int size, int patch, double step) {
  const int padded = std::max(size, patch);
  const std::vector<int> starts = window_starts(padded, patch, step);
  std::vector<double> bell(patch);
  std::vector<double> total(padded);
  const int centre = patch / 2;
  for (int j = 0; j < patch; ++j) {
    bell[j] = std::exp(-0.5 * std::pow((j - centre) / (patch / 8.0), 2));
    for (const int start : starts) total[start + j] += bell[j];
  }
  std::vector<AxisWindow> windows;
  for (const int start : starts) {
    windows.push_back({start - (padded - size) / 2, {}});
    for (int j = 0; j < patch; ++j)
      windows.back().weights.push_back(float(bell[j] / total[start + j]));
  }
  return windows;
}

int ring_slices(const Index3& size, const Index3& patch) { return std::min(size[0], patch[0] + 1); }

// The places in the window that lie from `first` to `end` in the volume.
auto overlap(const AxisWindow& window, int first, int end) {
  const auto place = [&](int at) {
    return std::clamp(at - window.start, 0, int(window.weights.size()));
  };
  return std::views::iota(place(first), place(end));
}

}  // namespace

std::vector<int> window_starts(int size, int patch, double step) {
  const int slack = size - patch;
  const int gaps = int(std::ceil(slack / (step * patch)));
  std::vector<int> starts{0};
  for (int i = 1; i <= gaps; ++i) starts.push_back(int(std::nearbyint(double(slack) / gaps * i)));
  return starts;
}

BlendedStrip::BlendedStrip(const HostTensor& image, const WindowNetwork& network, int first_row,
                           int rows, cpu::ThreadPool& pool)
    : image_(image),
      network_(network),
      pool_(pool),
      size_{int(image.shape().at(1)), int(image.shape().at(2)), int(image.shape().at(3))},
      first_row_(first_row),
      rows_(rows),
      slices_(ring_slices(size_, network.patch)),
      input_(DType::f32,
             {1, image.shape()[0], network.patch[0], network.patch[1], network.patch[2]}),
      logits_(volume(network.patch)),
      sums_(rows * bytes_per_row(size_, network.patch, network.outputs) / sizeof(float)) {
  for (int a = 0; a < 3; ++a) windows_[a] = windows_along(size_[a], network.patch[a], network.step);
  std::erase_if(windows_[1], [&](const AxisWindow& window) {
    return overlap(window, first_row, first_row + rows).empty();
  });
}

size_t BlendedStrip::bytes_per_row(const Index3& size, const Index3& patch, int outputs) {
  return sizeof(float) * ring_slices(size, patch) * outputs * size[2];
}

void BlendedStrip::complete(int slice) {
  for (; layers_done_ < windows_[0].size() && windows_[0][layers_done_].start <= slice;
       ++layers_done_) {
    const AxisWindow& layer = windows_[0][layers_done_];
    for (; cleared_slices_ < std::min(layer.start + network_.patch[0], size_[0]); ++cleared_slices_)
      std::fill_n(&sums_[offset_of(0, cleared_slices_, first_row_)], sums_.size() / slices_, 0.F);
    for (const AxisWindow& down : windows_[1]) {
      for (const AxisWindow& across : windows_[2]) {
        cut({&layer, &down, &across});
        network_.run(input_);
        for (int output = 0; output < network_.outputs; ++output)
          add({&layer, &down, &across}, output);
      }
    }
  }
}

void BlendedStrip::cut(const Window& window) {
  const auto columns = overlap(*window[2], 0, size_[2]);
  for (int channel = 0; channel < image_.shape()[0]; ++channel) {
    const float* from = &image_.values<float>()[channel * volume(size_)];
    float* to = &input_.values<float>()[channel * volume(network_.patch)];
    for (const int d : overlap(*window[0], 0, size_[0])) {
      for (const int h : overlap(*window[1], 0, size_[1])) {
        const Index3 at{window[0]->start + d, window[1]->start + h, window[2]->start + columns[0]};
        std::copy_n(from + flatten(at, size_), columns.size(),
                    to + flatten({d, h, columns[0]}, network_.patch));
      }
    }
  }
}

void BlendedStrip::add(const Window& window, int output) {
  network_.fetch(output, logits_);
  const auto slices = overlap(*window[0], 0, size_[0]);
  const auto columns = overlap(*window[2], 0, size_[2]);
  const float* weights = &window[2]->weights[columns[0]];
  pool_.for_each(std::ssize(slices), [&](int64_t slice) {
    const int d = slices[slice];
    for (const int h : overlap(*window[1], first_row_, first_row_ + rows_)) {
      const float* from = &logits_[flatten({d, h, columns[0]}, network_.patch)];
      float* to = &sums_[offset_of(output, window[0]->start + d, window[1]->start + h) +
                         window[2]->start + columns[0]];
      const float weight = window[0]->weights[d] * window[1]->weights[h];
      for (size_t w = 0; w < columns.size(); ++w) to[w] += weight * weights[w] * from[w];
    }
  });
}

}  // namespace ingot::segmentation
