// The mirrors that training and prediction share.
#pragma once

#include "io/config/settings.h"
#include "models/model.h"
#include "models/unet/plan.h"

namespace ingot::unet {

struct Mirroring {
  unsigned axes = 0;  // a bit for each of the network's
  segmentation::MirrorPairs pairs;

  Mirroring(const Settings& settings, const Description& description);
};

// For a new model: false, with a note, if a class has a side and is not in
// augmentation.mirror_pairs, or if that is empty and the pretrained model had sides.
bool allows_lateral_mirroring(const Settings& settings, const segmentation::LabelScheme& scheme,
                              const std::optional<ModelFile>& pretrained);

// A half turn within a slice, after a mirror from front to back, is a mirror from left to right.
bool half_turns_would_swap_sides(const Mirroring& mirroring, const Description& description);

}  // namespace ingot::unet
