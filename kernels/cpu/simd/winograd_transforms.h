// The transforms of Winograd's F(4, 3), which computes four outputs of a filter with three taps in
// six multiplications: y = A' [(G w) * (B' x)]. See Lavin and Gray, "Fast Algorithms for
// Convolutional Neural Networks" (2016).
//
// The matrices interpolate at 0, +-a, +-b and infinity. The points 5/8 and 3/2 give under half the
// rounding error of the usual 1 and 2, for the same number of FMAs.
#pragma once

#include "kernels/core/pack.h"
#include "kernels/cpu/simd/vectors.h"

namespace ingot::cpu::simd {

constexpr float kA = 0.625F, kA2 = kA * kA, kA3 = kA2 * kA;
constexpr float kB = 1.5F, kB2 = kB * kB, kB3 = kB2 * kB;
// The Lagrange polynomials' scales, at 0, a and b.
constexpr float kScale0 = 1 / (kA2 * kB2);
constexpr float kScaleA = 1 / (2 * kA2 * (kA2 - kB2));
constexpr float kScaleB = 1 / (2 * kB2 * (kB2 - kA2));

struct InputTransform {  // B'
  static constexpr int kFrom = 6, kTo = 6;

  template <class V>
  INGOT_INLINE static void apply(const V* x, V* to) {
    const V even_a = x[4] - kB2 * x[2], odd_a = x[3] - kB2 * x[1];
    const V even_b = x[4] - kA2 * x[2], odd_b = x[3] - kA2 * x[1];
    to[0] = kA2 * kB2 * x[0] + (even_a - kA2 * x[2]);
    to[1] = even_a + kA * odd_a, to[2] = even_a - kA * odd_a;
    to[3] = even_b + kB * odd_b, to[4] = even_b - kB * odd_b;
    to[5] = (x[5] - kB2 * x[3]) - kA2 * odd_a;
  }
};

struct FilterTransform {  // G
  static constexpr int kFrom = 3, kTo = 6;

  template <class V>
  INGOT_INLINE static void apply(const V* w, V* to) {
    const V even_a = kScaleA * (w[0] + kA2 * w[2]), even_b = kScaleB * (w[0] + kB2 * w[2]);
    to[0] = kScale0 * w[0];
    to[1] = even_a + kScaleA * kA * w[1], to[2] = even_a - kScaleA * kA * w[1];
    to[3] = even_b + kScaleB * kB * w[1], to[4] = even_b - kScaleB * kB * w[1];
    to[5] = w[2];
  }
};

struct OutputTransform {  // A'
  static constexpr int kFrom = 6, kTo = 4;

  template <class V>
  INGOT_INLINE static void apply(const V* m, V* y) {
    const V even_a = m[1] + m[2], odd_a = m[1] - m[2];
    const V even_b = m[3] + m[4], odd_b = m[3] - m[4];
    y[0] = m[0] + even_a + even_b;
    y[1] = kA * odd_a + kB * odd_b;
    y[2] = kA2 * even_a + kB2 * even_b;
    y[3] = m[5] + kA3 * odd_a + kB3 * odd_b;
  }
};

struct OutputGradTransform {  // A
  static constexpr int kFrom = 4, kTo = 6;

  template <class V>
  INGOT_INLINE static void apply(const V* dy, V* to) {
    const V even_a = dy[0] + kA2 * dy[2], odd_a = dy[1] + kA2 * dy[3];
    const V even_b = dy[0] + kB2 * dy[2], odd_b = dy[1] + kB2 * dy[3];
    to[0] = dy[0];
    to[1] = even_a + kA * odd_a, to[2] = even_a - kA * odd_a;
    to[3] = even_b + kB * odd_b, to[4] = even_b - kB * odd_b;
    to[5] = dy[3];
  }
};

struct FilterGradTransform {  // G'
  static constexpr int kFrom = 6, kTo = 3;

  template <class V>
  INGOT_INLINE static void apply(const V* m, V* dw) {
    const V even_a = m[1] + m[2], odd_a = m[1] - m[2];
    const V even_b = m[3] + m[4], odd_b = m[3] - m[4];
    dw[0] = kScale0 * m[0] + kScaleA * even_a + kScaleB * even_b;
    dw[1] = kScaleA * kA * odd_a + kScaleB * kB * odd_b;
    dw[2] = m[5] + kScaleA * kA2 * even_a + kScaleB * kB2 * even_b;
  }
};

// Applies a transform along a tile's rows and then along its columns. See TileTransform.
template <int Lanes, class Transform>
INGOT_INLINE void transform_tile(const float* from, int64_t from_step, float* to, int64_t to_step,
                                 int channels) {
  constexpr int kFrom = Transform::kFrom, kTo = Transform::kTo;
  for (; channels >= Lanes; channels -= Lanes, from += Lanes, to += Lanes) {
    Vector<Lanes> rows[kFrom][kTo], line[kFrom], result[kTo];
    const float* source = from;
#pragma GCC unroll 6
    for (int i = 0; i < kFrom; ++i) {
#pragma GCC unroll 6
      for (int j = 0; j < kFrom; ++j, source += from_step) line[j] = load<Lanes>(source);
      Transform::apply(line, rows[i]);
    }
#pragma GCC unroll 6
    for (int j = 0; j < kTo; ++j) {
#pragma GCC unroll 6
      for (int i = 0; i < kFrom; ++i) line[i] = rows[i][j];
      Transform::apply(line, result);
#pragma GCC unroll 6
      for (int i = 0; i < kTo; ++i) store<Lanes>(to + (i * kTo + j) * to_step, result[i]);
    }
  }
  if constexpr (Lanes > kernels::kChannelPack)
    transform_tile<Lanes / 2, Transform>(from, from_step, to, to_step, channels);
}

}  // namespace ingot::cpu::simd
