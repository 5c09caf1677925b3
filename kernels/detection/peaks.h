// The highest cells of each sample's heat maps that are also the highest of their 3x3 neighbours.
// Teams keep the best of a tile each, and then of those, until one tile is left.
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
  Slot* slots;      // from the highest down
  Rows logits;
  // Null, or a slot for each sample. Where that is filled, only the peaks after it count.
  const Slot* after = nullptr;
};

}  // namespace ingot::kernels
