// How the CPU's convolutions read their operands. Each job copies the voxels that it needs into
// scratch memory, so padding, strides and fused work never reach the microkernels.
#pragma once

#include <span>
#include <vector>

#include "kernels/conv/convolution.h"
#include "kernels/cpu/skeletons.h"

namespace ingot::cpu {

using kernels::Convolution;
using kernels::kChannelPack;

// A range of channels, or of a GEMM's rows or columns.
struct Range {
  int first, count;

  int end() const { return first + count; }
  // Returns part `index` of the parts of `size` that this range is cut into. The last may be short.
  Range part(int64_t index, int size) const {
    return {first + int(index) * size, std::min(size, count - int(index) * size)};
  }
};

// Returns part `index` of `total` items in even parts.
inline Range even_part(int64_t total, int64_t parts, int64_t index) {
  const auto first = int(index * total / parts);
  return {first, int((index + 1) * total / parts) - first};
}

// Indices of voxels, counted through all samples. A negative one stands for the zero padding.
using Voxels = std::span<const int64_t>;

// Returns a row pitch for scratch memory. A power of two would put all rows in a few cache sets.
inline int pitch_for(int floats) { return floats % 64 == 0 ? floats + 16 : floats; }

// Calls visit(packs) with the number of packs in `channels`. A small number is passed as a
// constant, because a loop over a few packs would cost more than its body.
[[gnu::always_inline]] inline void with_packs(int channels, const auto& visit) {
  switch (const int packs = ceil_div(channels, kChannelPack)) {
    case 1:
      return visit(std::integral_constant<int, 1>());
    case 2:
      return visit(std::integral_constant<int, 2>());
    case 3:
      return visit(std::integral_constant<int, 3>());
    case 4:
      return visit(std::integral_constant<int, 4>());
    case 8:
      return visit(std::integral_constant<int, 8>());
    default:
      return visit(packs);
  }
}

// The x or the y of a convolution.
class Activation {
 public:
  static Activation x_of(const Convolution& k);
  static Activation y_of(const Convolution& k);
  // What the forward pass or dgrad reads, and what it writes.
  static Activation source_of(const Convolution& k) { return is_forward(k) ? x_of(k) : y_of(k); }
  static Activation result_of(const Convolution& k) { return is_forward(k) ? y_of(k) : x_of(k); }
  static bool is_forward(const Convolution& k) { return k.pass == Convolution::Pass::forward; }

  int padded_channels() const { return round_up(channels, kChannelPack); }

  // Copies the voxels' channels to rows that are `pitch` apart. It copies whole packs, so it may
  // write past `range.count`.
  void gather(Voxels voxels, Range range, float* to, int64_t pitch) const;

  // With a depth-to-space, a voxel's channels lie in a block of finer voxels. Calls visit(address,
  // part of `range`, first channel there) for each of those that `range` touches.
  void for_blocks(int64_t voxel, Range range, const auto& visit) const {
    const auto [block, pitch] = *depth_to_space;
    const Index3 fine{size[0] * block[0], size[1] * block[1], size[2] * block[2]};
    const Index3 at = unflatten(voxel % volume(size), size);
    const int64_t corner = voxel / volume(size) * volume(fine) +
                           flatten({at[0] * block[0], at[1] * block[1], at[2] * block[2]}, fine);
    const int each = channels / int(volume(block));
    Index3 within = unflatten(range.first / each, block);
    for (int first = range.first, channel = first % each; first < range.end(); channel = 0) {
      const Range part{first, std::min(each - channel, range.end() - first)};
      visit(data + (corner + flatten(within, fine)) * pitch + channel, part, channel);
      first = part.end();
      if (++within[2] == block[2]) within[2] = 0, ++within[1];
      if (within[1] == block[1]) within[1] = 0, ++within[0];
    }
  }

  float* data;
  Index3 size;
  int channels;
  std::optional<kernels::NormInputs> norm = {};  // applied to each value as it is read
  std::optional<void*> second_half = {};
  std::optional<Convolution::DepthToSpace> depth_to_space = {};

 private:
  void gather_halves(Voxels voxels, Range range, float* to, int64_t pitch) const;
  void gather_blocks(Voxels voxels, Range range, float* to, int64_t pitch) const;
  void gather_normalised(Voxels voxels, Range range, float* to, int64_t pitch) const;
};

// Copies one tap of the filter as a matrix [sources, results] with rows `pitch` apart. The sources
// are the inputs in the forward pass, and the outputs in dgrad.
void pack_tap(const Convolution& k, int tap, Range sources, Range results, float* to, int pitch);

}  // namespace ingot::cpu
