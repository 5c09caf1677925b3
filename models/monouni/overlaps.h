// The intersection over union of two objects, as KITTI measures it: with no regard to the pitch.
#pragma once

#include <vector>

#include "io/annotations/camera.h"

namespace ingot::monouni {

enum class Space : uint8_t { image, from_above, volume };

double overlap(Space space, const RoadObject& a, const RoadObject& b);

// One frame's part in a score.
struct JudgedFrame {
  std::vector<RoadObject> truths, found;
  std::vector<Rectangle> unlabelled = {};
  double pixels = 1;
};

}  // namespace ingot::monouni
