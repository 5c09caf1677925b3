// A block of tiles in Winograd's transformed space, where a tile is 36 *points* and the convolution
// is one GEMM for each point.
#pragma once

#include "kernels/cpu/conv/winograd_tiles.h"

namespace ingot::cpu {

constexpr int kTileChannels = 64;  // transformed at once, so that a gathered tile stays in L1

// A thin layer transforms several rows at once, as if they were more channels of one tile. That
// needs them to be contiguous in the points' matrices.
constexpr int kGroupFloats = kMostGroupRows * kChannelPack;
inline int rows_per_group(const WinogradTiles::Block& block, int channels, int64_t pitch) {
  return block.tiles.count == 1 && pitch == channels && channels <= kTileChannels
             ? kGroupFloats / channels
             : 1;
}

// A matrix for each point, in scratch memory.
struct PointMatrices {
  float* data;
  int64_t pitch, step;

  // An odd number of cache lines, which spreads the points over the cache's sets.
  static int64_t step_for(int64_t rows, int64_t pitch) {
    return round_up<int64_t>(rows * pitch, 32) + 16;
  }
  static int64_t floats(int64_t rows, int64_t pitch) { return kPoints * step_for(rows, pitch); }

  PointMatrices(float* first, int64_t rows, int64_t row_pitch)
      : data(first), pitch(row_pitch), step(step_for(rows, pitch)) {}
  float* at(int point, int64_t row = 0) const { return data + point * step + row * pitch; }
  float* end() const { return at(kPoints); }
};

// Transforming a tile takes as long as this many columns of its GEMMs.
inline int transform_columns(const WinogradTiles& tiles) { return 24 / tiles.slice_taps(); }

// Gathers a block's tiles, for matrices with the given pitch. Calls visit(rows, channels, tile) on
// each group of rows and each part of the channels.
template <int Side>
void gather_tiles(const WinogradTiles& tiles, const WinogradTiles::Block& block,
                  const Activation& source, Range channels, int64_t pitch, const auto& visit) {
  alignas(64) float tile[Side * Side * kGroupFloats];
  tiles.for_rows<Side>(block, rows_per_group(block, channels.count, pitch),
                       [&](Range rows, Voxels voxels) {
                         for (int i = 0; i * kTileChannels < channels.count; ++i) {
                           const Range part = channels.part(i, kTileChannels);
                           source.gather(voxels, part, tile, part.count);
                           visit(rows, part, tile);
                         }
                       });
}

// Transforms the tiles that a block reads, those of its halo included.
inline void transform_inputs(const Microkernels& simd, const WinogradTiles& tiles,
                             const WinogradTiles::Block& block, const Activation& source,
                             Range channels, const PointMatrices& to) {
  const WinogradTiles::Block whole = tiles.with_halo(block), inside = tiles.without_padding(whole);
  const int64_t first = int64_t{inside.slices.first - whole.slices.first} * block.tiles.count;
  for (int point = 0; inside.rows() < whole.rows() && point < kPoints; ++point) {
    std::fill(to.at(point), to.at(point, first), 0.F);
    std::fill(to.at(point, first + inside.rows()), to.at(point, whole.rows()), 0.F);
  }
  gather_tiles<kTileSide + 2>(
      tiles, inside, source, channels, to.pitch, [&](Range rows, Range part, const float* tile) {
        const int floats = rows.count * part.count;
        simd.transform_input(tile, floats,
                             to.at(0, first + rows.first) + part.first - channels.first, to.step,
                             floats);
      });
}

}  // namespace ingot::cpu
