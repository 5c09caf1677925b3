// Each image has a fixed number of slots for its objects, so that a step's shapes never change. The
// per-object heads treat every slot as a sample of a larger batch, and empty slots contribute
// nothing.
#pragma once

#include "kernels/norm/batch_norm.h"

namespace ingot::kernels {

struct Slot {
  int32_t cell;  // of the heat map, row by row; negative if the slot is empty
  int32_t class_id;

  HOST_DEVICE bool filled() const { return cell >= 0; }
};

struct SlotGrid {
  int samples, slots;  // `slots` is per sample
  int height, width;   // of the maps

  HOST_DEVICE int all_slots() const { return samples * slots; }
  HOST_DEVICE int cells() const { return height * width; }
};

// Zeroes the rows of empty slots. It works in place, so it never touches a filled slot.
struct ClearEmptySlots {
  static constexpr std::string_view name = "clear_empty_slots";
  DType dtype;
  int count;
  int64_t packs;  // per slot
  void* x;
  const Slot* slots;
};

// Like BatchMoments, but over the filled slots only.
struct SlotMoments {
  static constexpr std::string_view name = "slot_moments";
  DType dtype;
  Extent extent;  // with a sample for each slot
  int real_channels;
  float* moments;
  Rows x;
  const Slot* slots;

  // As in NormStatistics, the sums are taken relative to a pivot value, for precision. The pivot is
  // the middle row of the first filled slot.
  HOST_DEVICE int64_t pivot_row() const {
    int slot = 0;
    while (slot + 1 < extent.samples && !slots[slot].filled()) ++slot;
    return slot * extent.voxels + extent.voxels / 2;
  }
};

}  // namespace ingot::kernels
