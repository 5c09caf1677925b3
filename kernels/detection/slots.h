// Each picture has a fixed number of slots for its objects, so that a step never changes its shape.
// A slot's tensors are one sample of a larger batch, and empty slots count for nothing.
#pragma once

#include "kernels/norm/batch_norm.h"

namespace ingot::kernels {

struct Slot {
  int32_t cell;  // of the heat map, row by row; negative if the slot is empty
  int32_t kind;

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

template <class T>
struct ClearEmptySlotsWorker {
  T* x;
  bool active;

  HOST_DEVICE ClearEmptySlotsWorker(const ClearEmptySlots& k, int slot)
      : x(static_cast<T*>(k.x) + slot * k.packs * kChannelPack), active(!k.slots[slot].filled()) {}
  HOST_DEVICE void operator()(int64_t pack) const { store8(x + pack * kChannelPack, Float8{}); }
};

template <class T>
void run(auto& on, const ClearEmptySlots& k) {
  map_planes<ClearEmptySlotsWorker<T>>(on, k, k.count, k.packs);
}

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

template <class T>
struct SlotMomentsWorker {
  static constexpr int kSums = 3;
  struct Loaded {
    Pack<T> x;
    bool filled;
  };
  const SlotMoments& k;
  Column<T> x;
  Float8 pivot;

  HOST_DEVICE SlotMomentsWorker(const SlotMoments& kernel, int /*sample*/, int channel)
      : k(kernel), x(k.x, channel), pivot(x.load(k.pivot_row()).widen()) {}
  HOST_DEVICE Loaded load(int64_t row) const {
    return {x.load(row), k.slots[int(row) / int(k.extent.voxels)].filled()};
  }
  HOST_DEVICE Terms<kSums> terms(const Loaded& in) const {
    if (!in.filled) return {};
    const Float8 centred = in.x.widen() - pivot;
    return {{centred, centred * centred, Float8{} + 1}};
  }
  HOST_DEVICE static void finish(const SlotMoments& k, int /*sample*/, int channel,
                                 const Totals<kSums>& totals) {
    const double count = channel < k.real_channels ? totals[2] : 0;
    const double shift = count > 0 ? totals[0] / count : 0;
    const auto centre = float(*Column<T>(k.x, channel).at(k.pivot_row()));
    float* column = k.moments + channel;
    const int64_t row = k.extent.channels;
    column[Moment::kMean * row] = count > 0 ? float(centre + shift) : 0;
    column[Moment::kVariance * row] =
        count > 0 ? float(std::max(totals[1] / count - shift * shift, 0.0)) : 0;
    column[Moment::kValues * row] = float(count);
  }
};

template <class T>
void run(auto& on, const SlotMoments& k) {
  reduce_channels<SlotMomentsWorker<T>>(on, k, Extent{1, k.extent.rows(), k.extent.channels});
}

}  // namespace ingot::kernels
