// The top k local maxima (over 3x3 cells) of each sample's heat maps. Each thread block keeps the
// top k of one tile, and rounds repeat on the survivors until one tile is left.
#pragma once

#include "kernels/detection/focal_loss.h"

namespace ingot::kernels {

struct TopKPeaks {
  static constexpr std::string_view name = "top_k_peaks";
  static constexpr int kMaxSlots = 256;

  DType dtype;
  SlotGrid grid;
  int classes;
  bool keeps_ties;  // otherwise only the first of equal neighbours is a peak
  Slot* slots;      // in descending order of score
  Rows logits;
  // Null, or one slot for each sample. If that slot is filled, only peaks that rank below it count.
  const Slot* after = nullptr;
};

}  // namespace ingot::kernels
