// The layout of the heads' outputs for each slot, and the depth that they predict.
#pragma once

#include "kernels/detection/regions.h"

namespace ingot::kernels {

constexpr int kHeadings = 12;
constexpr float kHeadingStep = 2 * kHalfTurn / kHeadings;

// The first channel of each head in a slot's row. Each depth bin has two logits, for outside and
// inside the bin.
struct HeadChannels {
  enum Channel : uint8_t {
    kOffset = 0,
    kSize = 2,
    kHeading = 5,
    kResidual = kHeading + kHeadings,
    kBins = kResidual + kHeadings
  };
};

// The heads that run at each of a region's 7x7 points. Each has one channel for every depth bin.
struct DepthHeads {
  enum Head : uint8_t { kSurface, kInward, kSurfaceLogVar, kInwardLogVar, kCount };
};

struct HeadOutputs {
  RegionInputs regions;
  DepthBins bins;
  Rows attributes, depths;
};

HOST_DEVICE float logistic(float x) { return 1 / (1 + expf(-x)); }
HOST_DEVICE float log_of_sum(float a, float b) { return fmaxf(a, b) + log1pf(expf(-fabsf(a - b))); }

// The prediction at one point. An object's depth is the depth of its visible surface, plus the
// `inward` distance from there to its centre. Each part has a predicted log variance.
struct PointDepth {
  float surface;     // from 0 to 1, within its bin
  float normalised;  // the surface's depth divided by the focal length
  float inward;
  float surface_log_var, inward_log_var;

  HOST_DEVICE float log_var() const { return log_of_sum(surface_log_var, inward_log_var); }
};

template <class T>
struct SlotOutputs : CameraRegion<T> {
  const HeadOutputs& heads;
  int slot;
  float cell_rows;  // frame rows per cell, without the canvas's zoom

  HOST_DEVICE SlotOutputs(const HeadOutputs& outputs, int index)
      : CameraRegion<T>(outputs.regions, index),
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
            head(DepthHeads::kInward), head(DepthHeads::kSurfaceLogVar),
            head(DepthHeads::kInwardLogVar)};
  }

  // The factor that undoes the canvas's zoom. Upstream computes it as a ratio of two box heights,
  // each at least one pixel, so the smallest boxes get a gradient through it.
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
  // The factor that converts a normalised depth to metres.
  HOST_DEVICE float depth_scale(int point) const {
    const Camera& camera = this->view.camera;
    return camera.foreshortening(this->ray(point).y) * unzoom() / camera.inverse_focal();
  }
};

}  // namespace ingot::kernels
