// Where each slot's predicted box lies, on the map and in the camera's frame.
#pragma once

#include "kernels/detection/roi_align.h"

namespace ingot::kernels {

// `boxes` has a row for each slot: its centre less its cell, and its size, in cells.
struct RegionInputs {
  static constexpr int kX = 0, kY = 1, kWidth = 2, kHeight = 3, kChannels = 4;

  SlotGrid grid;
  const Slot* slots;
  Rows boxes;
  const View* views = nullptr;
};

template <class T>
struct Region {
  Point2 cell;
  Float8 box;

  HOST_DEVICE Region(const RegionInputs& in, int slot)
      : cell{float(in.slots[slot].cell % in.grid.width),
             floorf(float(in.slots[slot].cell) / float(in.grid.width))},
        box(Column<T>(in.boxes, 0).load(slot).widen()) {}

  // From the centre to point `i` of the seven that span the box, in sizes.
  HOST_DEVICE static float reach(int i) { return float(i) / (kRegionSide - 1) - 0.5F; }
  HOST_DEVICE float column(int j) const {
    return cell.x + box[RegionInputs::kX] + reach(j) * box[RegionInputs::kWidth];
  }
  HOST_DEVICE float row(int i) const {
    return cell.y + box[RegionInputs::kY] + reach(i) * box[RegionInputs::kHeight];
  }
  HOST_DEVICE Rectangle on_map() const {
    return {column(0), row(0), column(kRegionSide - 1), row(kRegionSide - 1)};
  }
};

// With the rays through its points.
template <class T>
struct SeenRegion : Region<T> {
  const View& view;
  Point2 cell_size;  // in the frame's pixels

  HOST_DEVICE SeenRegion(const RegionInputs& in, int slot)
      : Region<T>(in, slot),
        view(in.views[slot / in.grid.slots]),
        cell_size{view.shown.width() / float(in.grid.width),
                  view.shown.height() / float(in.grid.height)} {}

  HOST_DEVICE Position ray(int bin) const {
    return view.camera.ray_through({view.shown.left + this->column(bin % kRegionSide) * cell_size.x,
                                    view.shown.top + this->row(bin / kRegionSide) * cell_size.y});
  }
  // The gradient of `box`, from those of a ray's x and y.
  HOST_DEVICE DoubleSums<RegionInputs::kChannels> box_grad(int bin, float dx, float dy) const {
    dx *= cell_size.x / view.camera.fx;
    dy *= cell_size.y / view.camera.fy;
    return {{dx, dy, dx * this->reach(bin % kRegionSide), dy * this->reach(bin / kRegionSide)}};
  }
  HOST_DEVICE static Float8 as_pack(const DoubleSums<RegionInputs::kChannels>& sums) {
    Float8 values{};
    UNROLL
    for (int i = 0; i < RegionInputs::kChannels; ++i) values[i] = float(sums.of[i]);
    return values;
  }
};

// An empty slot's lies off the map, so that it reads zeros and sends no gradient.
struct RegionCorners {
  static constexpr std::string_view name = "region_corners";
  DType dtype;
  RegionInputs in;
  Rectangle* corners;
};

template <class T>
struct RegionCornersWorker {
  const RegionCorners& k;

  HOST_DEVICE RegionCornersWorker(const RegionCorners& kernel, int /*plane*/) : k(kernel) {}
  HOST_DEVICE void operator()(int64_t slot) const {
    k.corners[slot] =
        k.in.slots[slot].filled() ? Region<T>(k.in, int(slot)).on_map() : Rectangle{-8, -8, -8, -8};
  }
};

template <class T>
void run(auto& on, const RegionCorners& k) {
  map_planes<RegionCornersWorker<T>>(on, k, 1, k.in.grid.all_slots());
}

// What a region's heads get beside its own features: those of its whole picture, the ray through
// each bin, and its class, one-hot. An empty slot gets zeros.
struct RegionContext {
  static constexpr std::string_view name = "region_context";
  enum class Pass : uint8_t { forward, whole_grad, box_grad };

  Pass pass;
  DType dtype;
  RegionInputs in;
  int whole_channels;  // a multiple of kChannelPack
  int channels;
  Rows context;
  Rows other;  // the whole pictures' features, or the gradient that the pass writes
};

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
      values[i] = float(channel + i == k.whole_channels + 2 + k.in.slots[slot].kind);
    if (channel == k.whole_channels) {
      const Position ray = SeenRegion<T>(k.in, slot).ray(bin);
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
    return SeenRegion<T>(k.in, slot).box_grad(int(bin), dy[0], dy[1]);
  }
  HOST_DEVICE void finish(const Sum& total) const {
    Column<T>(k.other, 0).store(slot, SeenRegion<T>::as_pack(total));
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
