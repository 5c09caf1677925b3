// The region of interest of each slot: its predicted 2D box, on the feature map and in the frame.
#pragma once

#include "kernels/detection/roi_align.h"

namespace ingot::kernels {

// `boxes` has a row for each slot: the centre's offset from the slot's cell, and the size, both in
// cells.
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

  // The offset of point `i` of the seven that span the box, from its centre, as a fraction of its
  // size.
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

// A region, with the camera rays through its 7x7 points.
template <class T>
struct CameraRegion : Region<T> {
  const View& view;
  Point2 cell_size;  // in the frame's pixels

  HOST_DEVICE CameraRegion(const RegionInputs& in, int slot)
      : Region<T>(in, slot),
        view(in.views[slot / in.grid.slots]),
        cell_size{view.shown.width() / float(in.grid.width),
                  view.shown.height() / float(in.grid.height)} {}

  HOST_DEVICE Position ray(int bin) const {
    return view.camera.ray_through({view.shown.left + this->column(bin % kRegionSide) * cell_size.x,
                                    view.shown.top + this->row(bin / kRegionSide) * cell_size.y});
  }
  // Returns the gradient of `box`, given the gradients of one ray's x and y.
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

// Writes each slot's region for RoiAlign. An empty slot's region lies off the map, so that it reads
// zeros and passes no gradient.
struct RegionCorners {
  static constexpr std::string_view name = "region_corners";
  DType dtype;
  RegionInputs in;
  Rectangle* corners;
};

// The extra input channels of a region's heads: the pooled features of the whole image, the ray
// through each bin, and the one-hot class. An empty slot gets zeros.
struct RegionContext {
  static constexpr std::string_view name = "region_context";
  enum class Pass : uint8_t { forward, whole_grad, box_grad };

  Pass pass;
  DType dtype;
  RegionInputs in;
  int whole_channels;  // a multiple of kChannelPack
  int channels;
  Rows context;
  Rows other;  // the whole images' features, or the gradient that the pass writes
};

}  // namespace ingot::kernels
