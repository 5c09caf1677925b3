// Decodes the heads' outputs for a whole frame into 3D detections.
#pragma once

#include "kernels/detection/focal_loss.h"

namespace ingot::kernels {

// A RoadObject as a row of floats. Its score is 0 if the slot is empty or a size is negative.
struct Detection {
  float class_id, alpha;
  Rectangle box;
  float height, width, length;
  Position foot;
  float yaw, score;
};

struct DecodeObjects {
  static constexpr std::string_view name = "decode_objects";
  static constexpr float kMaxLogVar = 80;  // an untrained network would overflow

  DType dtype;
  HeadOutputs heads;
  Rows heat;
  Detection* found;
};

}  // namespace ingot::kernels
