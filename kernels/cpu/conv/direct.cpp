// Direct convolution for the forward pass and dgrad, both as correlations over a padded source. A
// *tile* is a few voxels by one to three packs of result channels, held in twelve vector registers.
#include <vector>

#include "kernels/cpu/conv/padded_volume.h"
#include "kernels/cpu/conv/providers.h"

namespace ingot::cpu {
namespace {

using kernels::Convolution;
using kernels::Float8;

constexpr int kAccumulators = 12;
constexpr int kJobVoxels = 16 * kAccumulators;

// A contiguous range of source values. `start` is relative to the voxel being computed.
struct Run {
  int64_t start;
  int length;
};

// The work of one job: a list of voxels, for one group of result channels.
struct Strip {
  const float* source;
  std::span<const Run> runs;
  const float* weights;  // in the layout of Correlation::pack_weights
  float* out;
  std::span<const int64_t> source_offsets, out_offsets;
};

// With one pack of results, a tile would need a load for every FMA. Each vector then holds four
// results for two source channels instead, and the lane pairs are added at the end.
template <int Packs>
struct TileShape {
  static constexpr int kChannels = Packs == 1 ? 2 : 1;  // source channels per step
  static constexpr int kVectors = Packs * kChannels;
  static constexpr int kVoxels = kAccumulators / kVectors;

  static Float8 broadcast(const float* source) {
    if constexpr (Packs == 1) {
      using Pairs = double __attribute__((vector_size(sizeof(Float8))));
      const auto pair = same_bits<double>(*reinterpret_cast<const std::array<float, 2>*>(source));
      return Float8(Pairs{pair, pair, pair, pair});
    }
    return *source - Float8{};  // x - 0 is exact, so the compiler drops it; x + 0 is not
  }
  static Float8 total(const Float8 (&sums)[kVectors], int pack) {
    if constexpr (Packs == 1) {
      return __builtin_shufflevector(sums[0], sums[1], 0, 2, 4, 6, 8, 10, 12, 14) +
             __builtin_shufflevector(sums[0], sums[1], 1, 3, 5, 7, 9, 11, 13, 15);
    }
    return sums[pack];
  }
};

// Never inlined, because the loop needs nearly every vector register.
template <int Packs>
[[gnu::noinline]] void sum_tile(const Strip& strip, const int64_t* source_offsets,
                                float* const* outs) {
  using Shape = TileShape<Packs>;
  const float* voxels[Shape::kVoxels];
  for (int v = 0; v < Shape::kVoxels; ++v) voxels[v] = strip.source + source_offsets[v];

  Float8 sums[Shape::kVoxels][Shape::kVectors] = {};
  const float* weights = strip.weights;
  for (const auto [start, length] : strip.runs) {
    for (int64_t at = start; at != start + length; at += Shape::kChannels) {
      Float8 w[Shape::kVectors];
      for (int i = 0; i < Shape::kVectors; ++i, weights += kChannelPack)
        w[i] = kernels::load8(weights);
#pragma GCC unroll 6
      for (int v = 0; v < Shape::kVoxels; ++v) {
        const Float8 value = Shape::broadcast(voxels[v] + at);
        for (int i = 0; i < Shape::kVectors; ++i) sums[v][i] += w[i] * value;
      }
    }
  }

#pragma GCC unroll 12
  for (int i = 0; i < Shape::kVoxels * Packs; ++i) {
    reinterpret_cast<UnalignedFloat8*>(outs[i / Packs])[i % Packs] =
        Shape::total(sums[i / Packs], i % Packs);
  }
}

// A partial last tile is padded with copies of the first voxel, whose sums go to `spare`.
template <int Packs>
void sum_strip(const Strip& strip) {
  constexpr size_t kVoxels = TileShape<Packs>::kVoxels;
  const size_t count = strip.out_offsets.size();
  float spare[Packs * kChannelPack];
  for (size_t first = 0; first < count; first += kVoxels) {
    int64_t sources[kVoxels];
    float* outs[kVoxels];
    for (size_t v = 0; v < kVoxels; ++v) {
      const bool is_real = first + v < count;
      sources[v] = strip.source_offsets[is_real ? first + v : 0];
      outs[v] = is_real ? strip.out + strip.out_offsets[first + v] : spare;
    }
    sum_tile<Packs>(strip, sources, outs);
  }
}

// A set of result voxels that use the same taps. Only a strided dgrad has more than one phase.
struct Phase {
  Lattice source, out;
  int64_t first_tap;  // index into Correlation::tap_order_
  std::vector<Run> runs = {};
};

struct Tap {
  int64_t offset;
  int index;  // the tap's index in the filter
};

class Correlation {
 public:
  Correlation(const Convolution& k, const Index3& before, const Index3& after)
      : k_(k),
        forward_(k.pass == Convolution::Pass::forward),
        channels_(round_up(forward_ ? k.inputs : k.outputs, 2)),
        results_(forward_ ? k.padded_outputs() : k.padded_inputs()),
        padded_(forward_ ? k.x : k.y, k.samples, forward_ ? k.size : k.output_size(), channels_,
                before, after) {}

  const PaddedVolume& padded() const { return padded_; }

  void add_phase(const Lattice& source, const Lattice& out, std::vector<Tap> taps) {
    Phase& phase = phases_.emplace_back(Phase{source, out, std::ssize(tap_order_)});
    std::ranges::sort(taps, {}, &Tap::offset);
    for (const auto [offset, index] : taps) {
      tap_order_.push_back(index);
      if (phase.runs.empty() || phase.runs.back().start + phase.runs.back().length != offset)
        phase.runs.push_back({offset, 0});
      phase.runs.back().length += channels_;
    }
  }

  Launch launch(ThreadPool& pool) const {
    const int64_t floats = padded_.floats() + weights_per_result() * results_;
    return {[c = *this, &pool](std::byte* workspace) {
              c.run(reinterpret_cast<float*>(workspace), pool);
            },
            size_t(floats) * sizeof(float)};
  }

 private:
  // Each group has two packs of result channels. The last group also takes any odd pack.
  int groups() const { return std::max(results_ / (2 * kChannelPack), 1); }
  static int64_t first_result(int64_t group) { return group * 2 * kChannelPack; }
  int width_of(int64_t group) const {
    return group == groups() - 1 ? results_ - int(first_result(group)) : 2 * kChannelPack;
  }
  int64_t weights_per_result() const { return std::ssize(tap_order_) * channels_; }

  // Writes [tap, source channel, result], or for one pack [tap, channel pair, result, channel].
  void pack_weights(float* to, int64_t group) const {
    const int64_t width = width_of(group);
    const int64_t per_output = k_.filter_elements() / k_.padded_outputs();
    const int64_t per_result = forward_ ? per_output : 1, per_channel = forward_ ? 1 : per_output;
    for (const int64_t tap : tap_order_) {
      const float* from = static_cast<const float*>(k_.w) + first_result(group) * per_result +
                          tap * k_.padded_inputs();
      if (width > kChannelPack && !forward_) {
        for (int64_t c = 0; c < channels_; ++c)
          std::copy_n(from + c * per_channel, width, to + c * width);
      } else {
        const int64_t result_step = width == kChannelPack ? 2 : 1,
                      second = width == kChannelPack ? 1 : width;
        for (int64_t r = 0; r < width; ++r) {
          for (int64_t c = 0; c < channels_; c += 2) {
            to[c * width + r * result_step] = from[r * per_result + c * per_channel];
            to[c * width + r * result_step + second] = from[r * per_result + (c + 1) * per_channel];
          }
        }
      }
      to += channels_ * width;
    }
  }

  void run(float* workspace, ThreadPool& pool) const {
    padded_.fill(workspace, pool);
    const auto weights_of = [&](int64_t group) {
      return workspace + padded_.floats() + first_result(group) * weights_per_result();
    };
    pool.for_each(groups(), [&](int64_t group) { pack_weights(weights_of(group), group); });

    // The first phase has the most voxels. A job takes the same strip of every phase, because those
    // strips read the same part of the source.
    const int64_t strips = ceil_div<int64_t>(phases_.front().out.voxels(), kJobVoxels);
    pool.for_each(groups() * strips, [&](int64_t job) {
      const int64_t group = job / strips, first = job % strips * kJobVoxels;
      const int width = width_of(group);
      std::array<int64_t, kJobVoxels> from, to;
      for (const Phase& phase : phases_) {
        const auto count = size_t(std::clamp<int64_t>(phase.out.voxels() - first, 0, kJobVoxels));
        phase.source.list_offsets(first, {from.data(), count});
        phase.out.list_offsets(first, {to.data(), count});
        const auto sum =
            std::array{sum_strip<1>, sum_strip<2>, sum_strip<3>}[width / kChannelPack - 1];
        sum({workspace,
             phase.runs,
             weights_of(group) + phase.first_tap * channels_ * width,
             static_cast<float*>(forward_ ? k_.y : k_.x) + first_result(group),
             {from.data(), count},
             {to.data(), count}});
      }
    });
  }

  Convolution k_;
  bool forward_;
  int channels_;  // source channels, rounded up to an even number
  int results_;
  PaddedVolume padded_;
  std::vector<Phase> phases_;
  std::vector<int> tap_order_;
};

Launch prepare_direct_forward(const Convolution& k, ThreadPool& pool) {
  const ConvGeometry& window = k.window;
  const Index3 size = k.output_size();
  Correlation c(k, window.padding, window.padding);
  std::vector<Tap> taps(volume(window.kernel));
  for (int tap = 0; tap < std::ssize(taps); ++tap)
    taps[tap] = {c.padded().distance(window.shift(tap)), tap};
  c.add_phase(c.padded().lattice(window.stride, size),
              Lattice::within(size, k.padded_outputs(), k.samples, {}, {1, 1, 1}, size), taps);
  return c.launch(pool);
}

Launch prepare_direct_dgrad(const Convolution& k, ThreadPool& pool) {
  const ConvGeometry& window = k.window;
  Index3 before, after;
  for (int a = 0; a < 3; ++a) {
    const int reach = window.dilation[a] * (window.kernel[a] - 1);
    before[a] = std::max(reach - window.padding[a], 0) / window.stride[a];
    after[a] = std::max(
        (k.size[a] - 1 + window.padding[a]) / window.stride[a] + 1 - k.output_size()[a], 0);
  }
  Correlation c(k, before, after);
  for (int64_t index = 0; index < volume(window.stride); ++index) {
    const Index3 first = unflatten(index, window.stride);
    Index3 count;
    for (int a = 0; a < 3; ++a) count[a] = ceil_div(k.size[a] - first[a], window.stride[a]);
    if (volume(count) == 0) continue;
    std::vector<Tap> taps;
    for (int tap = 0; tap < volume(window.kernel); ++tap) {
      Index3 shift = window.shift(tap);
      bool lands_on_phase = true;
      for (int a = 0; a < 3; ++a) {
        lands_on_phase &= (first[a] - shift[a]) % window.stride[a] == 0;
        shift[a] = (first[a] - shift[a]) / window.stride[a];
      }
      if (lands_on_phase) taps.push_back({c.padded().distance(shift), tap});
    }
    c.add_phase(c.padded().lattice({1, 1, 1}, count),
                Lattice::within(k.size, k.padded_inputs(), k.samples, first, window.stride, count),
                taps);
  }
  return c.launch(pool);
}

}  // namespace

Launch prepare_direct(const Convolution& k, ThreadPool& pool) {
  if (k.pass == Convolution::Pass::forward) return prepare_direct_forward(k, pool);
  if (k.pass == Convolution::Pass::dgrad) return prepare_direct_dgrad(k, pool);
  return prepare_direct_wgrad(k, pool);
}

}  // namespace ingot::cpu
