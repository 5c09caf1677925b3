#pragma once

#include "kernels/detection/regions.h"

namespace ingot::kernels {

template <class T>
struct RegionCornersWorker : WorkerBase<RegionCorners> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t slot) const {
    k.corners[slot] =
        k.in.slots[slot].filled() ? Region<T>(k.in, int(slot)).on_map() : Rectangle{-8, -8, -8, -8};
  }
};

template <class T>
void run(auto& on, const RegionCorners& k) {
  map_planes<RegionCornersWorker<T>>(on, k, 1, k.in.grid.all_slots());
}

template <class T>
struct RegionContextWorker {
  const RegionContext& k;
  int slot, channel;

  HOST_DEVICE RegionContextWorker(const RegionContext& kernel, int sample, int first)
      : k(kernel), slot(sample), channel(first) {}
  HOST_DEVICE Float8 load(int64_t row) const {
    const int bin = int(row) - slot * kRegionBins;
    if (!k.in.slots[slot].filled()) return Float8{};
    if (channel < k.whole_channels)
      return Column<T>(k.other, channel).load(slot / k.in.grid.slots * kRegionBins + bin).widen();
    Float8 values;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i)
      values[i] = float(channel + i == k.whole_channels + 2 + k.in.slots[slot].class_id);
    if (channel == k.whole_channels) {
      const Position ray = CameraRegion<T>(k.in, slot).ray(bin);
      values[0] = ray.x;
      values[1] = ray.y;
    }
    return values;
  }
  HOST_DEVICE void store(int64_t row, const Float8& values) const {
    Column<T>(k.context, channel).store(row, values);
  }
};

template <class T>
struct WholeContextGradWorker {
  const RegionContext& k;
  int sample;
  Column<T> context, whole;

  HOST_DEVICE WholeContextGradWorker(const RegionContext& kernel, int own_sample, int channel)
      : k(kernel), sample(own_sample), context(k.context, channel), whole(k.other, channel) {}
  HOST_DEVICE Float8 load(int64_t row) const {
    Float8 sum{};
    for (int slot = sample * k.in.grid.slots; slot < (sample + 1) * k.in.grid.slots; ++slot) {
      if (k.in.slots[slot].filled())
        sum = sum + context.load(row + int64_t{slot - sample} * kRegionBins).widen();
    }
    return sum;
  }
  HOST_DEVICE void store(int64_t row, const Float8& sum) const { whole.store(row, sum); }
};

template <class T>
struct BoxContextGradWorker {
  using Sum = DoubleSums<RegionInputs::kChannels>;
  const RegionContext& k;
  int slot;

  HOST_DEVICE BoxContextGradWorker(const RegionContext& kernel, int plane)
      : k(kernel), slot(plane) {}
  HOST_DEVICE Sum operator()(int64_t bin) const {
    if (!k.in.slots[slot].filled()) return {};
    const Float8 dy =
        Column<T>(k.context, k.whole_channels).load(int64_t{slot} * kRegionBins + bin).widen();
    return CameraRegion<T>(k.in, slot).box_grad(int(bin), dy[0], dy[1]);
  }
  HOST_DEVICE void finish(const Sum& total) const {
    Column<T>(k.other, 0).store(slot, CameraRegion<T>::as_pack(total));
  }
};

template <class T>
void run(auto& on, const RegionContext& k) {
  const SlotGrid& grid = k.in.grid;
  switch (k.pass) {
    case RegionContext::Pass::forward:
      return map_channels<RegionContextWorker<T>>(
          on, k, Extent{grid.all_slots(), kRegionBins, k.channels});
    case RegionContext::Pass::whole_grad:
      return map_channels<WholeContextGradWorker<T>>(
          on, k, Extent{grid.samples, kRegionBins, k.whole_channels});
    case RegionContext::Pass::box_grad:
      return reduce_planes<BoxContextGradWorker<T>>(on, k, grid.all_slots(), kRegionBins);
  }
}

}  // namespace ingot::kernels
