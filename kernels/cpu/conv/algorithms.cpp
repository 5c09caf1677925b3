#include "kernels/cpu/conv/algorithms.h"

#include "kernels/core/kernel_table.h"
#include "kernels/cpu/conv/winograd_tiles.h"

namespace ingot::cpu {
namespace {

// The rule ignores the batch size, so that a sample's result does not depend on its batch.
bool suits_winograd(const Convolution& k) {
  const std::optional<int> axis = WinogradTiles::slice_axis(k);
  if (!axis || WinogradTiles::share_of_products(k, *axis) > 0.6) return false;
  // A few voxels cannot repay the filter's transform. wgrad has a vector lane for each input, so it
  // would waste most of them on an image.
  return volume(k.size) >= 36 && (k.pass != Convolution::Pass::wgrad || k.inputs >= 4);
}

}  // namespace

Launch prepare_convolution(const Skeletons& on, const Convolution& k) {
  require_float32(k.dtype);
  const bool is_wgrad = k.pass == Convolution::Pass::wgrad;
  if (suits_winograd(k))
    return kernels::make_launch(is_wgrad ? winograd_wgrad : winograd_correlation, on, k,
                                "winograd");
  return kernels::make_launch(is_wgrad ? im2col_wgrad : im2col_correlation, on, k, "im2col");
}

}  // namespace ingot::cpu
