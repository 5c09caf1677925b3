// An im2col of the 3x3 pixels around each slot's cell. A head that is read only at those cells then
// becomes a matrix product of a few hundred rows, instead of a convolution of the whole map.
#pragma once

#include "kernels/detection/slots.h"

namespace ingot::kernels {

struct CellWindows {
  static constexpr std::string_view name = "cell_windows";
  static constexpr int kTaps = 9;

  DType dtype;
  bool is_gradient;  // writes `map` from `windows`, and adds `other` if given
  SlotGrid grid;
  int channels;  // of the map
  Rows windows, map;
  const Slot* slots;
  Rows other = {};
};

}  // namespace ingot::kernels
