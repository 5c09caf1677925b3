#pragma once

#include "kernels/detection/slots.h"

namespace ingot::kernels {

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
