// A sample of the voxels of each class, for patches to be centred on.
#pragma once

#include "layers/segmentation_loss.h"

namespace ingot::unet {

// As TrainingVolume lists them.
struct Locations {
  std::vector<int32_t> voxels;
  std::vector<int32_t> list_ends;
};

Locations choose_locations(std::span<const int16_t> labels, const Targets& targets);

}  // namespace ingot::unet
