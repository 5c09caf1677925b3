// The kernels that check a convolution plan: random operands, and plain float32 sums for a sample
// of the result's values. They share no code with any plan, and favour clarity over speed.
#pragma once

#include "kernels/conv/convolution.h"

namespace ingot::cuda::trial {

using kernels::kChannelPack;
using Pass = kernels::Convolution::Pass;

constexpr int kSampled = 256;  // result values that are checked, and threads per block

// The index of one value of x, w or y. For w, `sample` is the output channel and `at` is the tap.
struct Position {
  int sample;
  Index3 at;
  int channel;
};

// A tensor's memory layout. Its channels may be split in two halves, or spread over voxel blocks.
struct View {
  void* data;
  void* second_half;
  int samples;
  Index3 size;
  int channels;
  Index3 block;
  int stored_channels;  // in each half, or in each voxel of a block
  int pitch;

  template <class T>
  HOST_DEVICE T* at(const Position& position) const {
    const int part = position.channel / stored_channels;
    const Index3 place = second_half ? Index3{} : unflatten(part, block);
    Index3 fine, fine_size;
    for (int a = 0; a < 3; ++a) {
      fine[a] = position.at[a] * block[a] + place[a];
      fine_size[a] = size[a] * block[a];
    }
    const int64_t row = position.sample * volume(fine_size) + flatten(fine, fine_size);
    return static_cast<T*>(second_half && part == 1 ? second_half : data) + row * pitch +
           position.channel % stored_channels;
  }
  HOST_DEVICE int64_t rows() const { return samples * volume(size); }
  HOST_DEVICE int64_t row_of(const Position& position) const {
    return position.sample * volume(size) + flatten(position.at, size);
  }
};

struct Problem {
  Pass pass;
  ConvGeometry window;
  View x, w, y;
  kernels::Convolution::Fused fused;
  bool accumulates;

  HOST_DEVICE const View& result() const {
    return pass == Pass::forward ? y : pass == Pass::dgrad ? x : w;
  }
  // Picks a result value to check. Bugs cluster at borders, so on each axis a third are at an end.
  HOST_DEVICE Position sampled(int index) const {
    kernels::Random random(0, 0, index, kernels::Use::synthetic_data);
    const auto draw = [&](int length) {
      const int kind = random.below(6);
      return kind == 0 ? 0 : kind == 1 ? length - 1 : random.below(length);
    };
    const View& view = result();
    return {draw(view.samples),
            {draw(view.size[0]), draw(view.size[1]), draw(view.size[2])},
            draw(view.channels)};
  }
};

struct Sum {
  float value = 0;
  float squares = 0;  // sum of the squared terms, which scales the rounding error

  HOST_DEVICE void add(float term) {
    value += term;
    squares += term * term;
  }
};

struct Comparison {
  Position position;
  float got, wanted;
  float scale;  // the tolerance is relative to this
};

// Fills `data` uniformly within 1 of `mean`, with more mantissa bits than TF32 keeps.
template <class T>
__global__ void fill_kernel(T* data, int64_t packs, int tensor, float mean) {
  const kernels::Random random(0, 1, tensor, kernels::Use::synthetic_data);
  for (int64_t pack = int64_t{blockIdx.x} * kSampled + threadIdx.x; pack < packs;
       pack += int64_t{gridDim.x} * kSampled) {
    const kernels::Words4 words = random.words_at(pack);
    kernels::Float8 values;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i)
      values[i] = float(words[i / 2] >> i % 2 * 16 & 0xFFFFU) / 32768 - 1 + mean;
    kernels::store8(data + pack * kChannelPack, values);
  }
}

// Returns a partial sum for one value of y or dx, over every `tap_step`-th tap.
template <class T>
__device__ Sum sum_over_taps(const Problem& k, const Position& of, int first_tap, int tap_step) {
  const bool forward = k.pass == Pass::forward;
  const View& source = forward ? k.x : k.y;
  Sum sum;
  for (int tap = first_tap; tap < volume(k.window.kernel); tap += tap_step) {
    const Index3 within = unflatten(tap, k.window.kernel);
    Index3 at;
    bool reached = true;  // in a strided dgrad, only some taps connect x to y
    for (int a = 0; a < 3; ++a) {
      const int shift = within[a] * k.window.dilation[a] - k.window.padding[a];
      const int stride = k.window.stride[a];
      at[a] = forward ? of.at[a] * stride + shift : (of.at[a] - shift) / stride;
      reached = reached && (forward || (of.at[a] - shift) % stride == 0);
    }
    if (!reached || !contains(source.size, at)) continue;
    const T* weights =
        k.w.at<T>(forward ? Position{of.channel, within, 0} : Position{0, within, of.channel});
    const int64_t weight_step = forward ? 1 : volume(k.window.kernel) * k.w.channels;
    for (int first = 0; first < source.channels; first += source.stored_channels) {
      const T* values = source.at<T>({of.sample, at, first});
      for (int c = 0; c < source.stored_channels; ++c)
        sum.add(float(values[c]) * float(weights[(first + c) * weight_step]));
    }
  }
  return sum;
}

// Returns a partial sum for one value of dw, over every `line_step`-th line of y along W.
template <class T>
__device__ Sum sum_over_lines(const Problem& k, const Position& of, int first_line, int line_step) {
  const Index3 lines{k.y.samples, k.y.size[0], k.y.size[1]};
  Sum sum;
  for (int line = first_line; line < volume(lines); line += line_step) {
    const auto [sample, d, h] = unflatten(line, lines);
    Index3 at{d, h, 0};
    for (int a = 0; a < 3; ++a)
      at[a] = at[a] * k.window.stride[a] + of.at[a] * k.window.dilation[a] - k.window.padding[a];
    if (!contains(k.x.size, {at[0], at[1], 0})) continue;
    const T* x = k.x.at<T>({sample, {at[0], at[1], 0}, of.channel});
    const T* y = k.y.at<T>({sample, {d, h, 0}, of.sample});
    for (int64_t w = 0; w < k.y.size[2]; ++w) {
      const int64_t read = at[2] + w * k.window.stride[2];
      if (read >= 0 && read < k.x.size[2])
        sum.add(float(x[read * k.x.pitch]) * float(y[w * k.y.block[2] * k.y.pitch]));
    }
  }
  return sum;
}

// Adds the fused pointwise terms, and the result's earlier value if the plan accumulates.
template <class T>
__device__ void add_terms(Sum& sum, const Problem& k, const Position& of) {
  const View& result = k.result();
  if (k.accumulates) sum.add(float(*result.at<T>(of)));
  for (int i = 0; i < k.fused.term_count; ++i) {
    const int channels = round_up(k.fused.terms[i].channels, kChannelPack);
    const T* source = static_cast<const T*>(k.fused.terms[i].source) + result.row_of(of) * channels;
    const T* filter = static_cast<const T*>(k.fused.terms[i].filter);
    for (int c = 0; c < channels; ++c) {
      const int weight =
          k.pass == Pass::forward ? of.channel * channels + c : c * result.channels + of.channel;
      sum.add(float(source[c]) * float(filter[weight]));
    }
  }
}

// Each block computes one partial sum of every sampled value. It runs before the plan does.
template <class T>
__global__ void sum_kernel(const __grid_constant__ Problem k, Sum* shares) {
  const Position of = k.sampled(int(threadIdx.x));
  const int share = int(blockIdx.x), count = int(gridDim.x);
  Sum sum = k.pass == Pass::wgrad ? sum_over_lines<T>(k, of, share, count)
                                  : sum_over_taps<T>(k, of, share, count);
  if (share == 0) add_terms<T>(sum, k, of);
  shares[share * kSampled + threadIdx.x] = sum;
}

// Adds up the partial sums, applies the epilogue and reads the plan's value. T is the result type.
template <class T>
__global__ void compare_kernel(const __grid_constant__ Problem k, const Sum* shares, int count,
                               Comparison* comparisons) {
  const Position of = k.sampled(int(threadIdx.x));
  float wanted = 0, squares = 0;
  for (int share = 0; share < count; ++share) {
    wanted += shares[share * kSampled + threadIdx.x].value;
    squares += shares[share * kSampled + threadIdx.x].squares;
  }
  const View& result = k.result();
  const kernels::Epilogue& e = k.fused.epilogue;
  const int64_t row = result.row_of(of);
  if (e.bias) wanted += e.bias[of.channel % result.stored_channels];
  const float scale = (fabsf(wanted) + sqrtf(squares)) * e.scale;
  if (e.relu) wanted = fmaxf(wanted, 0);
  if (e.key) {
    const kernels::Words4 bits = e.dropout_bits(row, result.channels, of.channel);
    if (e.drops(bits[of.channel % kChannelPack / 2], of.channel % 2)) wanted = 0;
  }
  if (e.gate && float(static_cast<const T*>(e.gate)[row * result.channels + of.channel]) <= 0)
    wanted = 0;
  comparisons[threadIdx.x] = {of, float(*result.at<T>(of)), wanted * e.scale, scale};
}

// The result starts as NaN, so this finds any value that the plan did not write.
template <class T>
__global__ void find_nan_kernel(const T* data, int64_t packs, int* found) {
  float sum = 0;
  for (int64_t pack = int64_t{blockIdx.x} * kSampled + threadIdx.x; pack < packs;
       pack += int64_t{gridDim.x} * kSampled) {
    const kernels::Float8 values = kernels::load8(data + pack * kChannelPack);
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) sum += values[i];
  }
  if (!std::isfinite(sum)) *found = 1;
}

}  // namespace ingot::cuda::trial
