// Cubic B-splines that pass through their samples, as SciPy's of order 3 do. The recursive filter
// that fits one falls off by a factor of 3.7 a sample, so here it is a short sum that threads can
// take anywhere.
#pragma once

#include <cmath>

#include "kernels/core/portable.h"

namespace ingot::kernels {

constexpr float kSplinePole = -0.267949192F;
constexpr float kSplineGain = 1.73205081F;
constexpr int kSplineReach = 12;  // further samples weigh less than a float's rounding

// Of the coefficients from one below a point's cell to two above, at a fraction t into it.
HOST_DEVICE std::array<float, 4> spline_weights(float t) {
  const float u = 1 - t;
  return {u * u * u / 6, (4 + t * t * (3 * t - 6)) / 6, (4 + u * u * (3 * u - 6)) / 6,
          t * t * t / 6};
}

// `sample` must extend the line past its ends.
template <class Sample>
HOST_DEVICE float spline_coefficient(int at, const Sample& sample) {
  float sum = 0;
  for (int gap = kSplineReach; gap > 0; --gap)
    sum = (sum + sample(at - gap) + sample(at + gap)) * kSplinePole;
  return (sum + sample(at)) * kSplineGain;
}

// The four coefficients around a point share their sums over the samples on either side.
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
