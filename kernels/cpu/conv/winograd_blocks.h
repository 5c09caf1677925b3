// A block of tiles in Winograd's transformed space, where a tile is 36 *points* and the convolution
// is one GEMM for each point.
#pragma once

#include "kernels/cpu/conv/winograd_tiles.h"

namespace ingot::cpu {

constexpr int kTileChannels = 64;  // transformed at once, so that a gathered tile stays in L1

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

// Gathers each tile of a block, and calls visit(row, channels, tile) on each part of its channels.
template <int Side>
void gather_tiles(const WinogradTiles& tiles, const WinogradTiles::Block& block,
                  const Activation& source, Range channels, const auto& visit) {
  alignas(64) float tile[Side * Side * kTileChannels];
  tiles.for_rows<Side>(block, [&](int row, Voxels voxels) {
    for (int i = 0; i * kTileChannels < channels.count; ++i) {
      const Range part = channels.part(i, kTileChannels);
      source.gather(voxels, part, tile, part.count);
      visit(row, part, tile);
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
      tiles, inside, source, channels, [&](int row, Range part, const float* tile) {
        simd.transform_input(tile, part.count, to.at(0, first + row) + part.first - channels.first,
                             to.step, part.count);
      });
}

}  // namespace ingot::cpu
