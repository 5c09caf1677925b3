#include "models/segmentation/resample.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ingot::segmentation {
namespace {

enum class Order : uint8_t { nearest, linear, cubic };

// SciPy extends a line by this many copies of its ends before fitting the spline.
constexpr int kMargin = 12;

struct Taps {
  int count;
  std::array<int, 4> index;
  std::array<double, 4> weight;
};

// Cubic taps index the line with its margins.
std::vector<Taps> taps_along(int from, int to, Order order) {
  std::vector<Taps> result;
  for (int j = 0; j < to; ++j) {
    const double at = (j + 0.5) * from / to - 0.5;
    const int below = int(std::floor(at));
    const double t = at - below;
    const double u = 1 - t;
    if (order == Order::nearest) {
      result.push_back({1, {int((2 * int64_t{j} + 1) * from / (2 * int64_t{to}))}, {1}});
    } else if (order == Order::linear) {
      result.push_back({2, {std::max(below, 0), std::min(below + 1, from - 1)}, {u, t}});
    } else {
      const int i = below + kMargin;
      result.push_back({4,
                        {i - 1, i, i + 1, i + 2},
                        {u * u * u / 6, (4 + t * t * (3 * t - 6)) / 6,
                         (4 + u * u * (3 * u - 6)) / 6, t * t * t / 6}});
    }
  }
  return result;
}

// Turns samples into B-spline coefficients (Unser, 1999), on `width` interleaved lines at once.
// The margins are constant, so each recursion starts from its steady state.
void fit_spline(std::span<double> lines, size_t width) {
  constexpr double kPole = std::numbers::sqrt3 - 2;
  const size_t last = lines.size() - width;
  for (size_t i = 0; i < width; ++i) lines[i] *= 6 / (1 - kPole);
  for (size_t i = width; i < lines.size(); ++i) lines[i] = 6 * lines[i] + kPole * lines[i - width];
  for (size_t i = last; i < lines.size(); ++i) lines[i] *= kPole / (kPole - 1);
  for (size_t i = last; i-- > 0;) lines[i] = kPole * (lines[i + width] - lines[i]);
}

std::vector<float> resize_axis(std::span<const float> image, Index3& size, int axis, int to,
                               Order order) {
  constexpr int64_t kLinesAtOnce = 64;
  const int from = size[axis];
  const int64_t inner = axis == 0 ? int64_t{size[1]} * size[2] : (axis == 1 ? size[2] : 1);
  const int64_t outer = volume(size) / from / inner;
  const int margin = order == Order::cubic ? kMargin : 0;
  const std::vector<Taps> taps = taps_along(from, to, order);
  size[axis] = to;

  std::vector<float> result(volume(size));
  std::vector<double> lines;
  for (int64_t block = 0; block < outer; ++block) {
    for (int64_t first = 0; first < inner; first += kLinesAtOnce) {
      const int64_t width = std::min(kLinesAtOnce, inner - first);
      lines.resize((from + 2 * margin) * width);
      for (int i = -margin; i < from + margin; ++i) {
        const float* row = &image[(block * from + std::clamp(i, 0, from - 1)) * inner + first];
        std::copy_n(row, width, &lines[(i + margin) * width]);
      }
      if (order == Order::cubic) fit_spline(lines, width);
      for (int j = 0; j < to; ++j) {
        for (int64_t line = 0; line < width; ++line) {
          double sum = 0;
          for (int t = 0; t < taps[j].count; ++t)
            sum += taps[j].weight[t] * lines[taps[j].index[t] * width + line];
          result[(block * to + j) * inner + first + line] = float(sum);
        }
      }
    }
  }
  return result;
}

// Resizes every axis but the coarse one, those that shrink most first.
std::vector<float> resize_fine_axes(std::span<const float> image, Index3& size,
                                    const Resizing& resizing) {
  Index3 axes{0, 1, 2};
  std::ranges::stable_sort(axes, {},
                           [&](int a) { return double(resizing.to[a]) / resizing.from[a]; });
  std::vector<float> result;
  for (const int axis : axes) {
    if (axis == resizing.coarse_axis || size[axis] == resizing.to[axis]) continue;
    result = resize_axis(image, size, axis, resizing.to[axis], Order::cubic);
    image = result;
  }
  if (result.empty()) result.assign(image.begin(), image.end());
  return result;
}

std::vector<float> resize_coarse_axis(std::vector<float> image, Index3 size,
                                      const Resizing& resizing) {
  if (!resizing.coarse_axis || size == resizing.to) return image;
  return resize_axis(image, size, *resizing.coarse_axis, resizing.to[*resizing.coarse_axis],
                     Order::nearest);
}

// Calls visit(slice across `axis`, voxel) for every voxel. With no axis there is one slice.
void for_slices(const Index3& size, std::optional<int> axis, const auto& visit) {
  int64_t voxel = 0;
  for (Index3 at{}; at[0] < size[0]; ++at[0]) {
    for (at[1] = 0; at[1] < size[1]; ++at[1]) {
      for (at[2] = 0; at[2] < size[2]; ++at[2]) visit(axis ? at[*axis] : 0, voxel++);
    }
  }
}

int16_t highest_majority(std::span<const int16_t> votes, std::span<const double> weights) {
  if (std::ranges::count(votes, votes[0]) == std::ssize(votes)) return votes[0];
  std::optional<int16_t> winner;
  for (const int16_t candidate : votes) {
    double share = 0;
    for (size_t i = 0; i < votes.size(); ++i) share += votes[i] == candidate ? weights[i] : 0;
    if (share >= 0.5) winner = std::max(winner.value_or(candidate), candidate);
  }
  return winner.value_or(0);
}

}  // namespace

std::optional<int> coarse_axis(const Vector3& source_spacing, const Vector3& target_spacing) {
  for (const Vector3& spacing : {source_spacing, target_spacing}) {
    const auto* const coarsest = std::ranges::max_element(spacing);
    if (*coarsest / std::ranges::min(spacing) <= 3) continue;
    if (std::ranges::count(spacing, *coarsest) == 1) return int(coarsest - spacing.begin());
    break;
  }
  return std::nullopt;
}

std::vector<float> resize_cubic(std::span<const float> image, const Resizing& resizing) {
  Index3 size = resizing.from;
  std::vector<float> result = resize_fine_axes(image, size, resizing);
  const std::optional<int> axis = resizing.coarse_axis;
  std::vector<std::array<float, 2>> ranges(axis ? size[*axis] : 1, {INFINITY, -INFINITY});
  for_slices(resizing.from, axis, [&](int slice, int64_t i) {
    ranges[slice] = {std::min(ranges[slice][0], image[i]), std::max(ranges[slice][1], image[i])};
  });
  for_slices(size, axis, [&](int slice, int64_t i) {
    result[i] = std::clamp(result[i], ranges[slice][0], ranges[slice][1]);
  });
  return resize_coarse_axis(std::move(result), size, resizing);
}

std::array<std::vector<kernels::LinearTap>, 3> linear_taps(const Resizing& resizing) {
  std::array<std::vector<kernels::LinearTap>, 3> result;
  for (int a = 0; a < 3; ++a) {
    for (const Taps& taps : taps_along(resizing.from[a], resizing.to[a],
                                       a == resizing.coarse_axis ? Order::nearest : Order::linear))
      result[a].push_back(
          {taps.index[0], taps.index[taps.weight[1] == 0 ? 0 : 1], float(taps.weight[1])});
  }
  return result;
}

std::vector<int16_t> resize_labels(std::span<const int16_t> labels, const Resizing& resizing) {
  if (resizing.from == resizing.to) return {labels.begin(), labels.end()};
  std::array<std::vector<Taps>, 3> taps;
  for (int a = 0; a < 3; ++a) {
    taps[a] = taps_along(resizing.from[a], resizing.to[a],
                         a == resizing.coarse_axis ? Order::nearest : Order::linear);
  }
  std::vector<int16_t> result;
  result.reserve(volume(resizing.to));
  std::array<int16_t, 8> votes{};
  std::array<double, 8> weights{};
  for (const Taps& d : taps[0]) {
    for (const Taps& h : taps[1]) {
      for (const Taps& w : taps[2]) {
        size_t count = 0;
        for (int i = 0; i < d.count; ++i) {
          for (int j = 0; j < h.count; ++j) {
            for (int k = 0; k < w.count; ++k, ++count) {
              votes[count] = labels[flatten({d.index[i], h.index[j], w.index[k]}, resizing.from)];
              weights[count] = d.weight[i] * h.weight[j] * w.weight[k];
            }
          }
        }
        result.push_back(
            highest_majority(std::span(votes).first(count), std::span(weights).first(count)));
      }
    }
  }
  return result;
}

}  // namespace ingot::segmentation
