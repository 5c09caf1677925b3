#include "kernels/cpu/conv/winograd_tiles.h"

namespace ingot::cpu {
namespace {

// The offset of a zero. A voxel's index stays negative whatever other offsets are added.
constexpr int64_t kGap = INT64_MIN / 4;

int64_t stride_along(const Convolution& k, int axis) {
  Index3 unit{};
  unit[axis] = 1;
  return flatten(unit, k.size);
}

// A dilation past the size reads only padding, as the size itself does.
int dilation_along(const Convolution& k, int axis) {
  return std::min(k.window.dilation[axis], k.size[axis]);
}

// A dilated filter is an ordinary one on each of `dilation` interleaved sub-grids. Laid end to end
// with one zero between them, these form a single line, so short sub-grids waste no tiles.
int tiles_along(const Convolution& k, int axis) {
  return ceil_div(k.size[axis] + dilation_along(k, axis) - 1, kTileSide);
}

std::vector<int64_t> line_along(const Convolution& k, int axis) {
  const int dilation = dilation_along(k, axis);
  std::vector<int64_t> line;
  for (int first = 0; first < dilation; ++first) {
    line.push_back(kGap);
    for (int at = first; at < k.size[axis]; at += dilation)
      line.push_back(at * stride_along(k, axis));
  }
  line.resize(tiles_along(k, axis) * kTileSide + 2, kGap);
  return line;
}

Index3 axes_from(int slice_axis) {
  return {slice_axis, slice_axis == 0 ? 1 : 0, slice_axis == 2 ? 1 : 2};
}

}  // namespace

std::optional<int> WinogradTiles::slice_axis(const Convolution& k) {
  const ConvGeometry& window = k.window;
  const auto is_one_or_three = [](int taps) { return taps == 1 || taps == 3; };
  if (volume(window.stride) != 1 || !std::ranges::all_of(window.kernel, is_one_or_three) ||
      window.padding !=
          ConvGeometry::centred(window.kernel, window.stride, window.dilation).padding) {
    return std::nullopt;
  }
  std::optional<int> best;
  for (const int axis : {2, 0, 1}) {
    if (volume(window.kernel) / window.kernel[axis] != 9) continue;
    // Slices along the last axis are contiguous in memory, so another axis must be clearly better.
    if (!best || share_of_products(k, axis) < 0.9 * share_of_products(k, *best)) best = axis;
  }
  return best;
}

double WinogradTiles::share_of_products(const Convolution& k, int slice_axis) {
  const Index3 axes = axes_from(slice_axis);
  return double(tiles_along(k, axes[1])) * tiles_along(k, axes[2]) * kPoints /
         (9. * k.size[axes[1]] * k.size[axes[2]]);
}

WinogradTiles::WinogradTiles(const Convolution& k)
    : axes_(axes_from(slice_axis(k).value_or(0))),
      kernel_(k.window.kernel),
      sample_voxels_(volume(k.size)),
      slice_stride_(stride_along(k, axes_[0])),
      lines_{line_along(k, axes_[1]), line_along(k, axes_[2])},
      grid_{k.samples, tiles_along(k, axes_[1]), tiles_along(k, axes_[2])},
      slices_(k.size[axes_[0]]),
      halo_(slice_taps() == 3 ? dilation_along(k, axes_[0]) : 0) {
  // Many slices share the cost of the halo, and are contiguous if they lie along the last axis.
  const int most_slices = halo_ > 0 || axes_[0] == 2 ? std::clamp(48 * halo_, 48, 96) : 1;
  slice_blocks_ = ceil_div(slices_, most_slices);
  // Many rows reuse a wide filter. A thin layer is faster with few, whose points then fit in L2.
  const int rows = std::max(k.inputs, k.outputs) > 32 ? 48 : 24;
  const int tiles = std::max(rows / ceil_div(slices_, slice_blocks_), 1);
  tile_blocks_ = int(ceil_div<int64_t>(volume(grid_), tiles));
}

int WinogradTiles::filter_tap(int slice_tap, int tile_tap) const {
  Index3 at;
  at[axes_[0]] = slice_tap, at[axes_[1]] = tile_tap / 3, at[axes_[2]] = tile_tap % 3;
  return int(flatten(at, kernel_));
}

WinogradTiles::Block WinogradTiles::block(int64_t index) const {
  return {even_part(slices_, slice_blocks_, index / tile_blocks_),
          even_part(volume(grid_), tile_blocks_, index % tile_blocks_)};
}

// The last of the even parts is always among the largest.
WinogradTiles::Block WinogradTiles::largest_block() const { return block(blocks() - 1); }

}  // namespace ingot::cpu
