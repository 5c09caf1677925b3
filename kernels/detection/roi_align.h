// RoIAlign as torchvision has it, with adaptive sampling and no shift of half a pixel. It is
// separable: a bin is a sum over pixels, each weighted by its row and by its column. So each pixel
// is read once however many samples touch it, and the gradient is a gather, which needs no atomics.
#pragma once

#include "kernels/detection/camera.h"
#include "kernels/detection/slots.h"

namespace ingot::kernels {

constexpr int kRegionSide = 7;
constexpr int kRegionBins = kRegionSide * kRegionSide;

struct RoiAlign {
  static constexpr std::string_view name = "roi_align";
  DType dtype;
  SlotGrid grid;
  int channels;
  Rows bins;  // [slots, 7, 7, channels]
  Rows map;
  const Rectangle* regions;
};

// Writes `map` from the gradient in `bins`, plus any `other`.
struct RoiAlignGrad : RoiAlign {
  static constexpr std::string_view name = "roi_align_grad";
  Rows other;
};

}  // namespace ingot::kernels
