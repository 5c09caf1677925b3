// Exponentials, logarithms, GELU and SiLU on packs. Each activation costs one exponential, in the
// forward and in the backward pass.
#pragma once

#include <cmath>

#include "kernels/core/pack.h"

namespace ingot::kernels {

#ifdef __CUDA_ARCH__

HOST_DEVICE Float8 exp_of_negative(Float8 x) {
  UNROLL
  for (int i = 0; i < kChannelPack; ++i) x[i] = __expf(x[i]);
  return x;
}

HOST_DEVICE Float8 reciprocal(Float8 x) {
  UNROLL
  for (int i = 0; i < kChannelPack; ++i) x[i] = __fdividef(1, x[i]);
  return x;
}

HOST_DEVICE Float8 log1p_of_small(Float8 x) {
  UNROLL
  for (int i = 0; i < kChannelPack; ++i) x[i] = log1pf(x[i]);
  return x;
}

HOST_DEVICE Float8 log_of_positive(Float8 x) {
  UNROLL
  for (int i = 0; i < kChannelPack; ++i) x[i] = logf(x[i]);
  return x;
}

#else

// A vectorised exp(x) for x <= 0, because the C library's is scalar. The input is clamped at -40,
// which keeps the results far from slow subnormals.
HOST_DEVICE Float8 exp_of_negative(Float8 x) {
  constexpr float kRounder = 0x1.8p23F;  // adding it rounds to an integer in the low mantissa bits
  x = where_positive(x + 40, x, Float8{} - 40);
  const Float8 shifted = x * 1.44269504F + kRounder;
  const Float8 rest = x - (shifted - kRounder) * 0.693147181F;
  Float8 series = rest * (1.F / 720) + 1.F / 120;
  for (const float term : {1.F / 24, 1.F / 6, 0.5F, 1.F, 1.F}) series = series * rest + term;
  auto powers = same_bits<std::array<uint32_t, kChannelPack> >(shifted);
  for (uint32_t& power : powers) power = (power + 127) << 23;
  return series * same_bits<Float8>(powers);
}

HOST_DEVICE Float8 reciprocal(const Float8& x) { return (Float8{} + 1) / x; }

// log(1 + x) for x from -0.3 to 0.5, from the series of 2 atanh(s), where s = x / (2 + x).
HOST_DEVICE Float8 log1p_of_small(const Float8& x) {
  const Float8 s = x / (x + 2), square = s * s;
  Float8 series = square * (2.F / 9) + 2.F / 7;
  for (const float term : {2.F / 5, 2.F / 3, 2.F}) series = series * square + term;
  return series * s;
}

// Splits a normal float into a power of two and a factor from 0.75 to 1.5.
HOST_DEVICE Float8 log_of_positive(const Float8& x) {
  auto bits = same_bits<std::array<uint32_t, kChannelPack> >(x);
  std::array<float, kChannelPack> exponents{};
  for (int i = 0; i < kChannelPack; ++i) {
    const int32_t exponent = int32_t(bits[i] - same_bits<uint32_t>(0.75F)) >> 23;
    bits[i] -= uint32_t(exponent) << 23;
    exponents[i] = float(exponent);
  }
  return log1p_of_small(same_bits<Float8>(bits) - 1) + same_bits<Float8>(exponents) * 0.693147181F;
}

#endif

HOST_DEVICE Float8 normal_density(const Float8& x) {
  return exp_of_negative(x * x * -0.5F) * 0.398942280F;
}

// Φ(x), to the precision of a float, for the erf form of GELU. It is computed from the normal
// density (Abramowitz and Stegun, 26.2.17), because the gradient needs that density too.
HOST_DEVICE Float8 normal_cdf(const Float8& x, const Float8& density) {
  const Float8 t = reciprocal(where_positive(x, x, x * -1) * 0.2316419F + 1);
  const Float8 series =
      (((t * 1.330274429F - 1.821255978F) * t + 1.781477937F) * t - 0.356563782F) * t +
      0.319381530F;
  const Float8 tail = density * t * series;
  return where_positive(x, tail * -1 + 1, tail);
}

HOST_DEVICE Float8 gelu(const Float8& x) { return x * normal_cdf(x, normal_density(x)); }

HOST_DEVICE Float8 gelu_grad(const Float8& dy, const Float8& x) {
  const Float8 density = normal_density(x);
  return dy * (normal_cdf(x, density) + x * density);
}

// The sigmoid, computed from exp(-|x|) so that it cannot overflow.
HOST_DEVICE Float8 logistic(const Float8& x) {
  const Float8 odds = exp_of_negative(where_positive(x, x * -1, x));
  const Float8 larger = reciprocal(odds + 1);
  return where_positive(x, larger, odds * larger);
}

HOST_DEVICE Float8 silu(const Float8& x) { return x * logistic(x); }

HOST_DEVICE Float8 silu_grad(const Float8& dy, const Float8& x) {
  const Float8 gate = logistic(x);
  return dy * gate * (x - x * gate + 1);
}

}  // namespace ingot::kernels
