// The 3x3 pixels about each slot's cell, side by side as channels. A head that is read only at
// those cells is then a matrix product of a few hundred rows, in place of a convolution of the
// whole map.
#pragma once

#include "kernels/detection/slots.h"

namespace ingot::kernels {

struct CellWindows {
  static constexpr std::string_view name = "cell_windows";
  static constexpr int kTaps = 9;

  DType dtype;
  bool is_gradient;  // then `map` is written, from `windows` plus any `other`
  SlotGrid grid;
  int channels;  // of the map
  Rows windows, map;
  const Slot* slots;
  Rows other = {};
};

}  // namespace ingot::kernels
