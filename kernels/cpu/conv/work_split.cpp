#include "kernels/cpu/conv/work_split.h"

#include <bit>

#include "kernels/cpu/simd/vectors.h"

namespace ingot::cpu {
namespace {

// A wide filter is also split by its channels, in blocks of about 64x64, and so needs fewer slabs.
int slab_count(const Convolution& k, int64_t most) {
  constexpr int kMostSlabs = 64, kWantedJobs = 128;
  const int channel_blocks = ceil_div(k.inputs, 64) * ceil_div(k.outputs, 64);
  const int64_t wanted = std::min(ceil_div(kWantedJobs, channel_blocks), kMostSlabs);
  return int(std::bit_floor(uint64_t(std::clamp<int64_t>(most, 1, wanted))));
}

}  // namespace

int columns_per_job(int columns, int unit, int most, int overhead, int64_t jobs, int threads) {
  int best = unit;
  int64_t least_time = INT64_MAX;
  for (int width = unit; width <= std::min(most, round_up(columns, unit)); width += unit) {
    const int64_t waves = ceil_div<int64_t>(jobs * ceil_div(columns, width), threads);
    const int64_t time = waves * (width + overhead);
    if (time < least_time) least_time = time, best = width;
  }
  return best;
}

PartialGradients::PartialGradients(Skeletons& on, const Convolution& k, int64_t blocks,
                                   int64_t min_blocks)
    : k_(k),
      blocks_(blocks),
      slabs_(slab_count(k, blocks / min_blocks)),
      filters_(on.scratch<float>((slabs_ - 1) * k.filter_elements())),
      biases_(on.scratch<float>(k.fused.bias_grad ? slabs_ * k.padded_outputs() : 0)) {
  if (k.fused.bias_grad && !on.measuring()) std::fill_n(biases_, slabs_ * k.padded_outputs(), 0.F);
}

float* PartialGradients::filter(int64_t slab, int output, int tap) const {
  float* whole =
      slab == 0 ? static_cast<float*>(k_.w) : filters_ + (slab - 1) * k_.filter_elements();
  return whole + (output * volume(k_.window.kernel) + tap) * k_.padded_inputs();
}

void PartialGradients::add_to_bias(int64_t slab, Range outputs, const float* dy, int rows,
                                   int64_t pitch) const {
  if (!k_.fused.bias_grad) return;
  for (int c = 0; c < outputs.count; c += kChannelPack) {
    kernels::Float8 sum{};
    for (int row = 0; row < rows; ++row) sum += simd::load(dy + row * pitch + c);
    float* const total = biases_ + slab * k_.padded_outputs() + outputs.first + c;
    simd::store(total, simd::load(total) + sum);
  }
}

void PartialGradients::finish(Skeletons& on) const {
  if (on.measuring()) return;
  constexpr int64_t kJobFloats = 2048;
  const int64_t floats = k_.filter_elements();
  on.pool.for_each(slabs_ > 1 ? ceil_div(floats, kJobFloats) : 0, [&](int64_t job) {
    const int64_t first = job * kJobFloats, count = std::min(kJobFloats, floats - first);
    float* total = filter(0, 0, 0) + first;
    for (int slab = 1; slab < slabs_; ++slab)
      std::transform(total, total + count, filter(slab, 0, 0) + first, total, std::plus());
  });
  if (!k_.fused.bias_grad) return;
  // After a depth-to-space, several outputs share each bias.
  for (int channel = 0; channel < k_.y_channels(); ++channel) {
    double sum = 0;
    for (int i = channel; i < slabs_ * k_.padded_outputs(); i += k_.y_channels()) sum += biases_[i];
    k_.fused.bias_grad[channel] = float(sum);
  }
}

}  // namespace ingot::cpu
