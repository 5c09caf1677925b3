// Each picture has a fixed number of slots for its objects, so that a step never changes its shape.
// A slot's tensors are one sample of a larger batch, and empty slots count for nothing.
#pragma once

#include "kernels/norm/batch_norm.h"

namespace ingot::kernels {

struct Slot {
  int32_t cell;  // of the heat map, row by row; negative if the slot is empty
  int32_t class_id;

  HOST_DEVICE bool filled() const { return cell >= 0; }
};

struct SlotGrid {
  int samples, slots;  // of each sample
  int height, width;   // of the maps

  HOST_DEVICE int all_slots() const { return samples * slots; }
  HOST_DEVICE int cells() const { return height * width; }
};

// In place, so that it touches no filled slot.
struct ClearEmptySlots {
  static constexpr std::string_view name = "clear_empty_slots";
  DType dtype;
  int count;
  int64_t packs;  // of each
  void* x;
  const Slot* slots;
};

// BatchMoments of the filled slots.
struct SlotMoments {
  static constexpr std::string_view name = "slot_moments";
  DType dtype;
  Extent extent;  // with a sample for each slot
  int real_channels;
  float* moments;
  Rows x;
  const Slot* slots;

  // As in NormStatistics, sums are taken about one value: the middle of the first filled slot.
  HOST_DEVICE int64_t pivot_row() const {
    int slot = 0;
    while (slot + 1 < extent.samples && !slots[slot].filled()) ++slot;
    return slot * extent.voxels + extent.voxels / 2;
  }
};

}  // namespace ingot::kernels
