// Interpolating cubic B-splines, as in SciPy with order 3. The response of the recursive prefilter
// decays by a factor of 3.7 per sample, so it is truncated to a short sum, which each thread can
// evaluate independently.
#pragma once

#include <cmath>

#include "kernels/core/portable.h"

namespace ingot::kernels {

constexpr float kSplinePole = -0.267949192F;
constexpr float kSplineGain = 1.73205081F;
constexpr int kSplineReach = 12;  // further samples weigh less than a float's rounding

// Returns the weights of the coefficients at i - 1 to i + 2, for the point i + t.
HOST_DEVICE std::array<float, 4> spline_weights(float t) {
  const float u = 1 - t;
  return {u * u * u / 6, (4 + t * t * (3 * t - 6)) / 6, (4 + u * u * (3 * u - 6)) / 6,
          t * t * t / 6};
}

// Returns the spline coefficient at `at`. `sample` must also accept indices past the line's ends.
template <class Sample>
HOST_DEVICE float spline_coefficient(int at, const Sample& sample) {
  float sum = 0;
  for (int gap = kSplineReach; gap > 0; --gap)
    sum = (sum + sample(at - gap) + sample(at + gap)) * kSplinePole;
  return (sum + sample(at)) * kSplineGain;
}

// Evaluates the spline directly from its samples. The four coefficients around the point share
// their sums over the samples on either side.
template <class Sample>
HOST_DEVICE float spline_at(float point, const Sample& sample) {
  const int first = int(floorf(point)) - 1;
  const std::array<float, 4> weights = spline_weights(point - floorf(point));
  float below = 0;
  float above = 0;
  float sum = 0;
  for (int gap = kSplineReach; gap > 0; --gap) {
    below = (below + sample(first - gap)) * kSplinePole;
    above = (above + sample(first + 3 + gap)) * kSplinePole;
  }
  UNROLL
  for (int i = 0; i < 4; ++i) {
    below += sample(first + i);
    sum += weights[i] * below + weights[3 - i] * above;
    below *= kSplinePole;
    above = (above + sample(first + 3 - i)) * kSplinePole;
  }
  return sum * kSplineGain;
}

}  // namespace ingot::kernels
