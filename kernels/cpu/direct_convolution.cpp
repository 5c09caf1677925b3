// The forward pass and the input's gradient, both as correlations over a padded copy of the source.
// A tile of voxels along W, times one or two packs of outputs, is summed in twelve vector
// registers.
#include <utility>
#include <vector>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/padded_volume.h"

namespace ingot::cpu {
namespace {

using kernels::Convolution;
using kernels::Float8;

constexpr int kAccumulators = 12;

// Up to eight source channels at one tap.
struct Term {
  int64_t source;  // relative to the voxel being computed
  int weight_row;
  int lanes;
};

struct Tile {
  const float* source;
  int64_t source_step;
  const std::vector<Term>* terms;
  const float* weights;  // [row, Packs * kLanes]
  float* out;
  int64_t out_step;
};

// With a unit stride, every load in the inner loop is at a constant offset from one pointer.
template <int Width, int Packs, bool UnitStride>
void sum_tile(const Tile& tile) {
  const int64_t step = UnitStride ? kLanes : tile.source_step;
  Float8 sums[Width][Packs] = {};
  for (const Term& term : *tile.terms) {
    const float* source = tile.source + term.source;
    const float* weights = tile.weights + int64_t{term.weight_row} * Packs * kLanes;
#pragma GCC unroll 1
    for (int lane = 0; lane < term.lanes; ++lane, ++source, weights += int64_t{Packs} * kLanes) {
      Float8 w[Packs];
      for (int64_t p = 0; p < Packs; ++p) w[p] = kernels::load8(weights + p * kLanes);
#pragma GCC unroll 12
      for (int v = 0; v < Width; ++v) {
        for (int p = 0; p < Packs; ++p) sums[v][p] += w[p] * source[v * step];
      }
    }
  }
#pragma GCC unroll 12
  for (int v = 0; v < Width; ++v) {
    for (int64_t p = 0; p < Packs; ++p) {
      kernels::store8(tile.out + v * tile.out_step + p * kLanes, sums[v][p]);
    }
  }
}

// Covers a row with tiles of nearly equal width: a narrow last one would stall on its own sums.
template <int Packs, bool UnitStride>
void sum_row(Tile tile, int width) {
  static constexpr auto kByWidth = []<int... W>(std::integer_sequence<int, W...>) {
    return std::array{&sum_tile<W + 1, Packs, UnitStride>...};
  }(std::make_integer_sequence<int, kAccumulators / Packs>());
  for (int tiles = ceil_div(width, kAccumulators / Packs); tiles > 0; --tiles) {
    const int taken = ceil_div(width, tiles);
    kByWidth[taken - 1](tile);
    tile.source += taken * tile.source_step;
    tile.out += taken * tile.out_step;
    width -= taken;
  }
}

// The output voxels `first + i * out_stride`, which all use the same taps around the source voxels
// `i * source_stride`. Only a strided convolution's gradient has more than one.
struct Phase {
  Index3 first;
  Index3 count;
  std::vector<Term> terms;
};

struct Correlation {
  Convolution k;
  PaddedVolume padded;
  const float* source;
  int source_channels;
  Index3 source_stride;
  float* out;
  Index3 out_size;
  int out_channels;  // padded
  Index3 out_stride;
  std::vector<Phase> phases = {};

  int taps() const { return int(volume(k.window.kernel)); }
  int weight_rows() const { return taps() * source_channels; }
  int groups() const { return ceil_div(out_channels, 2 * kLanes); }
  int group_width(int group) const {
    return std::min(2 * kLanes, out_channels - group * 2 * kLanes);
  }
  int64_t group_offset(int group) const { return int64_t{group} * 2 * kLanes * weight_rows(); }

  void add_tap(Phase& phase, int tap, const Index3& shift) const {
    for (int channel = 0; channel < source_channels; channel += kLanes) {
      phase.terms.push_back({padded.distance(shift) + channel / kLanes * padded.pack_stride(),
                             tap * source_channels + channel,
                             std::min(kLanes, source_channels - channel)});
    }
  }

  // As [group, tap, source channel, output in the group], the order in which tiles read them.
  void pack_weights(float* packed, int group) const {
    const int64_t along_outputs = int64_t{taps()} * k.padded_inputs();
    const bool forward = k.pass == Convolution::Pass::forward;
    const int64_t per_source = forward ? 1 : along_outputs;
    const int64_t per_out = forward ? along_outputs : 1;
    const float* filter = static_cast<const float*>(k.w) + per_out * group * 2 * kLanes;
    float* to = packed + group_offset(group);
    for (int64_t tap = 0; tap < taps(); ++tap) {
      for (int channel = 0; channel < source_channels; ++channel) {
        const float* from = filter + tap * k.padded_inputs() + channel * per_source;
        for (int i = 0; i < group_width(group); ++i) *to++ = from[i * per_out];
      }
    }
  }

  void sum_slice(const float* copy, const float* packed, int group, int sample, int d) const {
    const bool unit = source_stride[2] == 1;
    const auto row = group_width(group) == kLanes ? (unit ? sum_row<1, true> : sum_row<1, false>)
                                                  : (unit ? sum_row<2, true> : sum_row<2, false>);
    for (const Phase& phase : phases) {
      if (d % out_stride[0] != phase.first[0]) continue;
      for (int h = 0; h < phase.count[1]; ++h) {
        const Index3 from{d / out_stride[0] * source_stride[0], h * source_stride[1], 0};
        const Index3 to{d, phase.first[1] + h * out_stride[1], phase.first[2]};
        const int64_t voxel = sample * volume(out_size) + flatten(to, out_size);
        row({copy + padded.offset(sample, from), int64_t{source_stride[2]} * kLanes, &phase.terms,
             packed + group_offset(group), out + voxel * out_channels + int64_t{group} * 2 * kLanes,
             int64_t{out_stride[2]} * out_channels},
            phase.count[2]);
      }
    }
  }

  Launch launch(ThreadPool& pool) const {
    const auto enqueue = [c = *this, &pool](std::byte* workspace) {
      auto* copy = reinterpret_cast<float*>(workspace);
      float* packed = copy + c.padded.floats();
      c.padded.fill(copy, c.source, pool);
      pool.for_each(c.groups(), [&](int64_t group) { c.pack_weights(packed, int(group)); });
      const int64_t slices = int64_t{c.k.samples} * c.out_size[0];
      pool.for_each(c.groups() * slices, [&](int64_t job) {
        c.sum_slice(copy, packed, int(job / slices), int(job % slices / c.out_size[0]),
                    int(job % c.out_size[0]));
      });
    };
    const int64_t floats = padded.floats() + int64_t{weight_rows()} * out_channels;
    return {enqueue, size_t(floats) * sizeof(float), "direct"};
  }
};

}  // namespace

Launch prepare_direct_forward(const Convolution& k, ThreadPool& pool) {
  const Window& window = k.window;
  Correlation c{.k = k,
                .padded = {k.samples, k.size, k.inputs, window.padding, window.padding},
                .source = static_cast<const float*>(k.x),
                .source_channels = k.inputs,
                .source_stride = window.stride,
                .out = static_cast<float*>(k.y),
                .out_size = k.output_size(),
                .out_channels = k.padded_outputs(),
                .out_stride = {1, 1, 1}};
  Phase all{{}, c.out_size, {}};
  for (int tap = 0; tap < c.taps(); ++tap) c.add_tap(all, tap, window.shift(tap));
  c.phases.push_back(std::move(all));
  return c.launch(pool);
}

Launch prepare_direct_input_grad(const Convolution& k, ThreadPool& pool) {
  const Window& window = k.window;
  const Index3 source_size = k.output_size();
  Index3 before;
  Index3 after;
  for (int a = 0; a < 3; ++a) {
    const int reach = window.dilation[a] * (window.kernel[a] - 1);
    before[a] = std::max(reach - window.padding[a], 0) / window.stride[a];
    after[a] =
        std::max((k.size[a] - 1 + window.padding[a]) / window.stride[a] + 1 - source_size[a], 0);
  }
  Correlation c{.k = k,
                .padded = {k.samples, source_size, k.outputs, before, after},
                .source = static_cast<const float*>(k.y),
                .source_channels = k.outputs,
                .source_stride = {1, 1, 1},
                .out = static_cast<float*>(k.x),
                .out_size = k.size,
                .out_channels = k.padded_inputs(),
                .out_stride = window.stride};
  for (int64_t index = 0; index < volume(window.stride); ++index) {
    Phase phase{unflatten(index, window.stride), {}, {}};
    for (int a = 0; a < 3; ++a)
      phase.count[a] = ceil_div(k.size[a] - phase.first[a], window.stride[a]);
    for (int tap = 0; tap < c.taps(); ++tap) {
      Index3 shift = window.shift(tap);
      bool lands_on_phase = true;
      for (int a = 0; a < 3; ++a) {
        lands_on_phase &= (phase.first[a] - shift[a]) % window.stride[a] == 0;
        shift[a] = (phase.first[a] - shift[a]) / window.stride[a];
      }
      if (lands_on_phase) c.add_tap(phase, tap, shift);
    }
    if (volume(phase.count) > 0) c.phases.push_back(std::move(phase));
  }
  return c.launch(pool);
}

}  // namespace ingot::cpu
