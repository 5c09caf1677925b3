#include "models/segmentation/resample.h"

#include <algorithm>
#include <cmath>

namespace ingot::segmentation {
namespace {

struct Taps {
  int count;
  std::array<int, 2> index;
  std::array<double, 2> weight;
};

// Linear interpolation along the axis, or nearest neighbour if it is the coarse one.
std::vector<Taps> linear_taps_along(const Resizing& resizing, int axis) {
  const int from = resizing.from[axis], to = resizing.to[axis];
  std::vector<Taps> result;
  for (int j = 0; j < to; ++j) {
    if (axis == resizing.coarse_axis) {
      result.push_back({1, {int((2 * int64_t{j} + 1) * from / (2 * int64_t{to}))}, {1}});
      continue;
    }
    const double at = (j + 0.5) * from / to - 0.5;
    const int below = int(std::floor(at));
    const double t = at - below;
    result.push_back({2, {std::max(below, 0), std::min(below + 1, from - 1)}, {1 - t, t}});
  }
  return result;
}

double share_of(int16_t label, std::span<const int16_t> votes, std::span<const double> weights) {
  double share = 0;
  for (size_t i = 0; i < votes.size(); ++i) share += votes[i] == label ? weights[i] : 0;
  return share;
}

int16_t highest_majority(std::span<const int16_t> votes, std::span<const double> weights) {
  std::optional<int16_t> winner;
  for (const int16_t candidate : votes) {
    if (share_of(candidate, votes, weights) >= 0.5)
      winner = std::max(winner.value_or(candidate), candidate);
  }
  return winner.value_or(0);
}

int16_t largest_share(std::span<const int16_t> votes, std::span<const double> weights) {
  // Halfway between two voxels, the later one counts as the nearest.
  const int16_t nearest =
      votes.rbegin()[std::max_element(weights.rbegin(), weights.rend()) - weights.rbegin()];
  return std::ranges::max(votes, {}, [&](int16_t label) {
    return std::tuple(share_of(label, votes, weights), label == nearest, -label);
  });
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

std::array<std::vector<kernels::LinearTap>, 3> linear_taps(const Resizing& resizing) {
  std::array<std::vector<kernels::LinearTap>, 3> result;
  for (int a = 0; a < 3; ++a) {
    for (const Taps& taps : linear_taps_along(resizing, a))
      result[a].push_back(
          {taps.index[0], taps.index[taps.weight[1] == 0 ? 0 : 1], float(taps.weight[1])});
  }
  return result;
}

std::vector<int16_t> resize_labels(std::span<const int16_t> labels, const Resizing& resizing,
                                   LabelVote vote) {
  if (resizing.from == resizing.to) return {labels.begin(), labels.end()};
  std::array<std::vector<Taps>, 3> taps;
  for (int a = 0; a < 3; ++a) taps[a] = linear_taps_along(resizing, a);
  std::vector<int16_t> result;
  result.reserve(volume(resizing.to));
  const auto winner_of = vote == LabelVote::majority ? highest_majority : largest_share;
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
        const auto cast = std::span(votes).first(count);
        const bool is_unanimous = std::ranges::count(cast, cast[0]) == std::ssize(cast);
        result.push_back(is_unanimous ? cast[0] : winner_of(cast, std::span(weights).first(count)));
      }
    }
  }
  return result;
}

}  // namespace ingot::segmentation
