// What the heads say of each slot, and the depth that follows from it.
#pragma once

#include "kernels/detection/regions.h"

namespace ingot::kernels {

constexpr int kHeadings = 12;
constexpr float kHeadingStep = 2 * kHalfTurn / kHeadings;

// The first channel of each head in a slot's row. A depth bin has two logits: outside, and inside.
struct HeadChannels {
  enum Channel : uint8_t {
    kOffset = 0,
    kSize = 2,
    kHeading = 5,
    kResidual = kHeading + kHeadings,
    kBins = kResidual + kHeadings
  };
};

// The heads of each of a region's 49 points. Each has a channel for every depth bin.
struct DepthHeads {
  enum Head : uint8_t { kSurface, kInward, kSurfaceDoubt, kInwardDoubt, kCount };
};

struct HeadOutputs {
  RegionInputs regions;
  DepthBins bins;
  Rows attributes, depths;
};

HOST_DEVICE float logistic(float x) { return 1 / (1 + expf(-x)); }
HOST_DEVICE float log_of_sum(float a, float b) { return fmaxf(a, b) + log1pf(expf(-fabsf(a - b))); }

// An object's depth is that of its visible surface, plus the way in from there to its centre. A
// doubt is the logarithm of a variance.
struct PointDepth {
  float surface;     // from 0 to 1, within its bin
  float normalised;  // the same, as a depth over the focal length
  float inward;
  float surface_doubt, inward_doubt;

  HOST_DEVICE float doubt() const { return log_of_sum(surface_doubt, inward_doubt); }
};

template <class T>
struct SlotOutputs : SeenRegion<T> {
  const HeadOutputs& heads;
  int slot;
  float cell_rows;  // of the frame, were all of it shown

  HOST_DEVICE SlotOutputs(const HeadOutputs& outputs, int index)
      : SeenRegion<T>(outputs.regions, index),
        heads(outputs),
        slot(index),
        cell_rows(this->view.frame_height / float(heads.regions.grid.height)) {}

  HOST_DEVICE const T* attributes() const { return Column<T>(heads.attributes, 0).at(slot); }
  HOST_DEVICE float attribute(int channel) const { return float(attributes()[channel]); }
  HOST_DEVICE PointDepth at(int point, int bin) const {
    const T* row = Column<T>(heads.depths, bin).at(int64_t{slot} * kRegionBins + point);
    const auto head = [&](int64_t which) { return float(row[which * heads.bins.count]); };
    const float surface = logistic(head(DepthHeads::kSurface));
    return {surface, heads.bins.lowest(bin) + surface * heads.bins.span(bin),
            head(DepthHeads::kInward), head(DepthHeads::kSurfaceDoubt),
            head(DepthHeads::kInwardDoubt)};
  }

  // Undoes the canvas's zoom. Upstream takes it from the box's height in both frames, with a floor
  // of one pixel, and so the smallest boxes get a gradient from it.
  HOST_DEVICE float unzoom() const {
    const float height = this->box[RegionInputs::kHeight];
    return fmaxf(cell_rows * height, 1) / fmaxf(this->cell_size.y * height, 1);
  }
  HOST_DEVICE float unzoom_slope() const {
    const float height = this->box[RegionInputs::kHeight];
    const float rows = this->cell_size.y;
    return ((cell_rows * height > 1 ? cell_rows : 0) - (rows * height > 1 ? rows * unzoom() : 0)) /
           fmaxf(rows * height, 1);
  }
  // From a normalised depth to metres.
  HOST_DEVICE float depth_scale(int point) const {
    const Camera& camera = this->view.camera;
    return camera.foreshortening(this->ray(point).y) * unzoom() / camera.inverse_focal();
  }
};

}  // namespace ingot::kernels
