// Stateless, counter-based random numbers. A draw depends only on the seed, step, sample and
// purpose, never on earlier draws or on the thread, so a run resumes exactly from its step number.
#pragma once

#include <cmath>

#include "kernels/core/portable.h"

namespace ingot::kernels {

using Words4 = std::array<uint32_t, 4>;

// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011).
HOST_DEVICE Words4 philox(Words4 counter, uint64_t key) {
  auto low = uint32_t(key);
  auto high = uint32_t(key >> 32);
  UNROLL
  for (int round = 0; round < 10; ++round) {
    const uint64_t a = uint64_t{0xD2511F53U} * counter[0];
    const uint64_t b = uint64_t{0xCD9E8D57U} * counter[2];
    counter = {uint32_t(b >> 32) ^ counter[1] ^ low, uint32_t(b),
               uint32_t(a >> 32) ^ counter[3] ^ high, uint32_t(a)};
    low += 0x9E3779B9U;
    high += 0xBB67AE85U;
  }
  return counter;
}

// What a random stream is for. Append new values: renumbering would change what a resumed run
// draws.
enum class Use : uint8_t {
  weights,
  locations,
  training_patch,
  validation_patch,
  noise,
  blur,
  gain,
  contrast,
  low_resolution,
  inverted_gamma,
  gamma,
  synthetic_data,
  case_order,
  affine,
  dropout,
  clicks,
  face_geometry,
  face_colours,
  warp,
  even_gain,
  offset,
  round_blur,
  spline_low_resolution,
  epoch_filling,
  canvas,
  diffusion_noise,
  timestep,
  distortion,
  morphology,
  component_removal,
};

class Random {
 public:
  // `part` distinguishes several streams of one sample, such as one for each channel.
  HOST_DEVICE Random(uint64_t seed, int64_t step, int sample, Use use, int part = 0)
      : seed_(seed),
        counter_{0, uint32_t(step), uint32_t(sample), uint32_t(part) << 8 | uint32_t(use)} {}

  HOST_DEVICE float uniform() { return unit(next()[0]); }
  HOST_DEVICE float uniform(float low, float high) { return low + (high - low) * uniform(); }
  HOST_DEVICE float normal() {
    const float value = normal_at(0);
    ++counter_[0];
    return value;
  }
  HOST_DEVICE bool chance(float probability) { return uniform() < probability; }
  HOST_DEVICE int below(int count) { return int(uint64_t{next()[0]} * uint32_t(count) >> 32); }

  // Draws from [low, 1) or from [1, high), with equal probability.
  HOST_DEVICE float either_side_of_one(float low, float high) {
    return chance(0.5F) ? uniform(low, 1) : uniform(1, high);
  }

  // Switches to substream `index`. Use it where there are too many streams for the 24 bits of
  // `part`.
  HOST_DEVICE void branch(int index) {
    const Words4 words = words_at(index);
    seed_ = uint64_t{words[0]} << 32 | words[1];
  }

  // The `_at` functions return the draw that is `index` positions ahead, without advancing.
  HOST_DEVICE Words4 words_at(int64_t index) const {
    Words4 counter = counter_;
    counter[0] += uint32_t(index);
    return philox(counter, seed_);
  }
  HOST_DEVICE float uniform_at(int64_t index) const { return unit(words_at(index)[0]); }
  HOST_DEVICE float normal_at(int64_t index) const { return normals_at(index)[0]; }
  HOST_DEVICE std::array<float, 4> normals_at(int64_t index) const {
    const Words4 words = words_at(index);
    std::array<float, 4> normals;
    UNROLL
    for (int i = 0; i < 4; i += 2) {
      const float radius = sqrtf(-2 * logf(1 - unit(words[i])));
      normals[i] = radius * cosf(6.2831853F * unit(words[i + 1]));
      normals[i + 1] = radius * sinf(6.2831853F * unit(words[i + 1]));
    }
    return normals;
  }

 private:
  HOST_DEVICE static float unit(uint32_t word) { return float(word >> 8) * 0x1p-24F; }
  HOST_DEVICE Words4 next() {
    const Words4 words = philox(counter_, seed_);
    ++counter_[0];
    return words;
  }

  uint64_t seed_;
  Words4 counter_;
};

// Everything that one sample's random numbers depend on. It is kept in device memory, so that one
// captured program serves any sample.
struct SampleKey {
  uint64_t seed;
  int64_t step;
  int64_t sample;

  HOST_DEVICE Random stream(Use use, int part = 0) const {
    return {seed, step, int(sample), use, part};
  }
};

}  // namespace ingot::kernels
