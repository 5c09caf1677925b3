#include "models/segmentation/sliding_window.h"

#include <cmath>

namespace ingot::segmentation {
namespace {

// The Gaussian and the grid of windows are both separable, so the weights can be made to sum to 1
// along each axis alone, and no volume of weights is needed.
struct AxisWindow {
  int start;  // negative where a short axis is padded
  std::vector<float> weights;
};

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

// Calls visit(index in the window's planes, index in the volume's, weight) where the two overlap.
void for_overlap(int planes, const Index3& size, const Index3& patch,
                 const std::array<const AxisWindow*, 3>& window, const auto& visit) {
  const auto first = [&](int a) { return std::max(0, -window[a]->start); };
  const auto end = [&](int a) { return std::min(patch[a], size[a] - window[a]->start); };
  for (int plane = 0; plane < planes; ++plane) {
    for (int d = first(0); d < end(0); ++d) {
      for (int h = first(1); h < end(1); ++h) {
        const int64_t inner = plane * volume(patch) + flatten({d, h, 0}, patch);
        const int64_t outer =
            plane * volume(size) +
            flatten({window[0]->start + d, window[1]->start + h, window[2]->start}, size);
        const float weight = window[0]->weights[d] * window[1]->weights[h];
        for (int w = first(2); w < end(2); ++w)
          visit(inner + w, outer + w, weight * window[2]->weights[w]);
      }
    }
  }
}

}  // namespace

std::vector<int> window_starts(int size, int patch, double step) {
  const int slack = size - patch;
  const int gaps = int(std::ceil(slack / (step * patch)));
  std::vector<int> starts{0};
  for (int i = 1; i <= gaps; ++i) starts.push_back(int(std::nearbyint(double(slack) / gaps * i)));
  return starts;
}

HostTensor blend_windows(const HostTensor& image, const Index3& patch, double step, int outputs,
                         const WindowNetwork& network) {
  const Shape& shape = image.shape();
  const int channels = int(shape.at(0));
  const Index3 size{int(shape.at(1)), int(shape.at(2)), int(shape.at(3))};
  HostTensor blended(DType::f32, {outputs, size[0], size[1], size[2]});
  HostTensor cut(DType::f32,
                 {1, channels, patch[0], patch[1], patch[2]});  // its padding stays zero
  const auto source = image.values<float>();
  const auto input = cut.values<float>();
  const auto sums = blended.values<float>();

  for (const AxisWindow& d : windows_along(size[0], patch[0], step)) {
    for (const AxisWindow& h : windows_along(size[1], patch[1], step)) {
      for (const AxisWindow& w : windows_along(size[2], patch[2], step)) {
        for_overlap(
            channels, size, patch, {&d, &h, &w},
            [&](int64_t inner, int64_t outer, float /*weight*/) { input[inner] = source[outer]; });
        const HostTensor result = network(cut);
        const auto logits = result.values<float>();
        for_overlap(outputs, size, patch, {&d, &h, &w},
                    [&](int64_t inner, int64_t outer, float weight) {
                      sums[outer] += weight * logits[inner];
                    });
      }
    }
  }
  return blended;
}

}  // namespace ingot::segmentation
