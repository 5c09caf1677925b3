#include "models/segmentation/resample.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/cpu/thread_pool.h"

namespace ingot::segmentation {
namespace {

enum class Order : uint8_t { nearest, linear, cubic };

// SciPy extends a line by this many copies of its ends before fitting the spline.
constexpr int kMargin = 12;
// This many lines are resized together, so that the loops across them vectorise.
constexpr int64_t kLinesAtOnce = 32;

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

// Linear interpolation along the axis, or nearest neighbour if it is the coarse one.
std::vector<Taps> linear_taps_along(const Resizing& resizing, int axis) {
  return taps_along(resizing.from[axis], resizing.to[axis],
                    axis == resizing.coarse_axis ? Order::nearest : Order::linear);
}

// Turns samples into B-spline coefficients (Unser, 1999), on interleaved lines. The margins are
// constant, so each recursion starts from its steady state.
void fit_spline(std::span<double> lines) {
  constexpr double kPole = std::numbers::sqrt3 - 2;
  constexpr size_t kWidth = kLinesAtOnce;
  const size_t last = lines.size() - kWidth;
  for (size_t i = 0; i < kWidth; ++i) lines[i] *= 6 / (1 - kPole);
  for (size_t i = kWidth; i < lines.size(); ++i)
    lines[i] = 6 * lines[i] + kPole * lines[i - kWidth];
  for (size_t i = last; i < lines.size(); ++i) lines[i] *= kPole / (kPole - 1);
  for (size_t i = last; i-- > 0;) lines[i] = kPole * (lines[i + kWidth] - lines[i]);
}

// Up to kLinesAtOnce parallel lines of voxels, in the source and in the result.
struct Bundle {
  const float* from;
  float* to;
  int64_t width;
  int64_t step;                  // along a line
  int64_t from_pitch, to_pitch;  // from one line to the next
};

void resize_lines(const Bundle& bundle, int length, std::span<const Taps> taps, Order order) {
  const int margin = order == Order::cubic ? kMargin : 0;
  std::vector<double> lines((length + 2 * margin) * kLinesAtOnce);
  for (int i = -margin; i < length + margin; ++i) {
    const float* row = bundle.from + std::clamp(i, 0, length - 1) * bundle.step;
    for (int64_t line = 0; line < bundle.width; ++line)
      lines[(i + margin) * kLinesAtOnce + line] = row[line * bundle.from_pitch];
  }
  if (order == Order::cubic) fit_spline(lines);
  for (float* row = bundle.to; const Taps& each : taps) {
    std::array<double, kLinesAtOnce> sums{};
    for (int t = 0; t < each.count; ++t) {
      const double* source = &lines[each.index[t] * kLinesAtOnce];
      for (int64_t line = 0; line < kLinesAtOnce; ++line)
        sums[line] += each.weight[t] * source[line];
    }
    for (int64_t line = 0; line < bundle.width; ++line)
      row[line * bundle.to_pitch] = float(sums[line]);
    row += bundle.step;
  }
}

std::vector<float> resize_axis(std::span<const float> image, Index3& size, int axis, int to,
                               Order order, cpu::ThreadPool& pool) {
  const int from = size[axis];
  const int64_t step = axis == 0 ? int64_t{size[1]} * size[2] : (axis == 1 ? size[2] : 1);
  // Lines along the last axis lie one after another, and the others are interleaved.
  const int64_t blocks = axis == 1 ? size[0] : 1;
  const int64_t lines = volume(size) / from / blocks;
  const int64_t from_pitch = axis == 2 ? from : 1;
  const int64_t to_pitch = axis == 2 ? to : 1;
  const int64_t bundles = ceil_div(lines, kLinesAtOnce);
  const std::vector<Taps> taps = taps_along(from, to, order);
  size[axis] = to;

  std::vector<float> result(volume(size));
  pool.for_each(blocks * bundles, [&](int64_t job) {
    const int64_t block = job / bundles;
    const int64_t first = job % bundles * kLinesAtOnce;
    resize_lines({&image[block * from * step + first * from_pitch],
                  &result[block * to * step + first * to_pitch],
                  std::min(kLinesAtOnce, lines - first), step, from_pitch, to_pitch},
                 from, taps, order);
  });
  return result;
}

// Resizes every axis but the coarse one, those that shrink most first.
std::vector<float> resize_fine_axes(std::span<const float> image, Index3& size,
                                    const Resizing& resizing, cpu::ThreadPool& pool) {
  Index3 axes{0, 1, 2};
  std::ranges::stable_sort(axes, {},
                           [&](int a) { return double(resizing.to[a]) / resizing.from[a]; });
  std::vector<float> result;
  for (const int axis : axes) {
    if (axis == resizing.coarse_axis || size[axis] == resizing.to[axis]) continue;
    result = resize_axis(image, size, axis, resizing.to[axis], Order::cubic, pool);
    image = result;
  }
  if (result.empty()) result.assign(image.begin(), image.end());
  return result;
}

// Clips each slice across `axis` to the range of the source's slice, or with no axis, everything to
// the source's range. Ranges are stored by column, so that the loops over a row vectorise.
void clip_to_source(std::span<float> result, const Index3& size, std::span<const float> source,
                    const Index3& from, std::optional<int> axis) {
  const auto slice_of = [&](int64_t row, const Index3& of) {
    return axis == 0 ? row / of[1] : (axis == 1 ? row % of[1] : 0);
  };
  std::vector ranges(axis && *axis != 2 ? from[*axis] : 1,
                     std::pair{std::vector(from[2], INFINITY), std::vector(from[2], -INFINITY)});
  for (int64_t row = 0; row < int64_t{from[0]} * from[1]; ++row) {
    auto& [low, high] = ranges[slice_of(row, from)];
    for (int w = 0; const float value : source.subspan(row * from[2], from[2])) {
      low[w] = std::min(low[w], value), high[w] = std::max(high[w], value);
      ++w;
    }
  }
  if (axis != 2) {
    for (auto& [low, high] : ranges) {
      low = std::vector(size[2], std::ranges::min(low));
      high = std::vector(size[2], std::ranges::max(high));
    }
  }
  for (int64_t row = 0; row < int64_t{size[0]} * size[1]; ++row) {
    const auto& [low, high] = ranges[slice_of(row, size)];
    for (int w = 0; float& value : result.subspan(row * size[2], size[2])) {
      value = std::min(std::max(value, low[w]), high[w]);
      ++w;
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

std::vector<float> resize_cubic(std::span<const float> image, const Resizing& resizing,
                                int threads) {
  cpu::ThreadPool pool(threads);
  Index3 size = resizing.from;
  std::vector<float> result = resize_fine_axes(image, size, resizing, pool);
  clip_to_source(result, size, image, resizing.from, resizing.coarse_axis);
  if (!resizing.coarse_axis || size == resizing.to) return result;
  const int coarse = *resizing.coarse_axis;
  return resize_axis(result, size, coarse, resizing.to[coarse], Order::nearest, pool);
}

std::array<std::vector<kernels::LinearTap>, 3> linear_taps(const Resizing& resizing) {
  std::array<std::vector<kernels::LinearTap>, 3> result;
  for (int a = 0; a < 3; ++a) {
    for (const Taps& taps : linear_taps_along(resizing, a))
      result[a].push_back(
          {taps.index[0], taps.index[taps.weight[1] == 0 ? 0 : 1], float(taps.weight[1])});
  }
  return result;
}

std::vector<int16_t> resize_labels(std::span<const int16_t> labels, const Resizing& resizing) {
  if (resizing.from == resizing.to) return {labels.begin(), labels.end()};
  std::array<std::vector<Taps>, 3> taps;
  for (int a = 0; a < 3; ++a) taps[a] = linear_taps_along(resizing, a);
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
