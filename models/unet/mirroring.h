// The mirrors that training and prediction share.
#pragma once

#include "io/settings.h"
#include "models/unet/plan.h"

namespace ingot::unet {

struct Mirroring {
  unsigned axes = 0;  // a bit for each of the network's
  segmentation::MirrorPairs pairs;

  Mirroring(const Settings& settings, const Description& description);
};

// Warns if the classes have a left and a right that mirroring would mix up.
void warn_of_unpaired_sides(const Mirroring& mirroring, const segmentation::LabelScheme& scheme);

}  // namespace ingot::unet
