// The geometry of Winograd's F(4x4, 3x3). Two axes are cut into *tiles* of 4x4 results, each of
// which reads 6x6 voxels. Along the third, the *slice* axis, the filter's one or three taps are
// summed directly.
#pragma once

#include "kernels/cpu/conv/operands.h"

namespace ingot::cpu {

constexpr int kTileSide = 4, kTileResults = kTileSide * kTileSide;
constexpr int kPoints = (kTileSide + 2) * (kTileSide + 2);

constexpr int kMostGroupRows = 16;

class WinogradTiles {
 public:
  // The same tiles in consecutive slices, which share their transformed inputs. Each tile of each
  // slice is one row of the block's GEMMs.
  struct Block {
    Range slices, tiles;

    int rows() const { return slices.count * tiles.count; }
  };

  // Returns the best slice axis, or nothing if the window is not one that Winograd computes.
  static std::optional<int> slice_axis(const Convolution& k);
  // The multiplications with that axis, as a share of a direct sum's.
  static double share_of_products(const Convolution& k, int slice_axis);

  explicit WinogradTiles(const Convolution& k);

  int slice_taps() const { return kernel_[axes_[0]]; }
  // Returns the filter's index of a tap, given along the slice axis and within the 3x3.
  int filter_tap(int slice_tap, int tile_tap) const;

  int64_t blocks() const { return int64_t{slice_blocks_} * tile_blocks_; }
  Block block(int64_t index) const;
  Block largest_block() const;
  // Returns the block with the slices that its taps also read, which may lie in the padding.
  Block with_halo(const Block& block) const {
    return {{block.slices.first - halo_, block.slices.count + 2 * halo_}, block.tiles};
  }
  Block without_padding(const Block& block) const {
    const int first = std::max(block.slices.first, 0);
    return {{first, std::min(block.slices.end(), slices_) - first}, block.tiles};
  }
  // The distance in rows from one slice tap's inputs to the next's.
  int64_t rows_per_tap(const Block& block) const { return int64_t{halo_} * block.tiles.count; }

  // Calls visit(rows, voxels) for a block's rows, up to `group` consecutive ones at a time.
  // `voxels` is [element of the tile, row]. `Side` is 4 for a tile's own voxels, or 6 for those
  // that it reads.
  template <int Side>
  void for_rows(const Block& block, int group, const auto& visit) const {
    constexpr int kSkipped = (kTileSide + 2 - Side) / 2, kElements = Side * Side;
    std::array<int64_t, kElements> in_slice;
    std::array<int64_t, size_t{kElements} * kMostGroupRows> voxels;
    for (int t = 0; t < block.tiles.count; ++t) {
      const auto [sample, down, across] = unflatten(block.tiles.first + t, grid_);
      for (int i = 0; i < kElements; ++i) {
        in_slice[i] = sample * sample_voxels_ + lines_[0][kTileSide * down + kSkipped + i / Side] +
                      lines_[1][kTileSide * across + kSkipped + i % Side];
      }
      for (int s = 0; s < block.slices.count; s += group) {
        const int count = std::min(group, block.slices.count - s);
        for (int row = 0; row < count; ++row) {
          const int64_t slice = (block.slices.first + s + row) * slice_stride_;
          for (int i = 0; i < kElements; ++i) voxels[i * count + row] = in_slice[i] + slice;
        }
        visit(Range{s * block.tiles.count + t, count},
              Voxels(voxels).first(size_t{kElements} * count));
      }
    }
  }

 private:
  Index3 axes_;  // the slice axis, and then the tiled ones
  Index3 kernel_;
  int64_t sample_voxels_, slice_stride_;
  std::array<std::vector<int64_t>, 2> lines_;  // voxel offsets along the tiled axes, with padding
  Index3 grid_;                                // samples, and tiles along each tiled axis
  int slices_, halo_, slice_blocks_, tile_blocks_;
};

}  // namespace ingot::cpu
