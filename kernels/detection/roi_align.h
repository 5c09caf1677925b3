// torchvision's RoIAlign, with adaptive sampling and aligned=False. It is computed separably: a bin
// is a sum over pixels, each weighted by its row and by its column. Each pixel is therefore read
// once however many samples touch it, and the gradient is a gather, which needs no atomics.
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

// Writes the map's gradient to `map`, from dy in `bins`, and adds `other` if given.
struct RoiAlignGrad : RoiAlign {
  static constexpr std::string_view name = "roi_align_grad";
  Rows other;
};

}  // namespace ingot::kernels
