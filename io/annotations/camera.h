// Validation of user-supplied cameras. Values that the network cannot work with are refused.
#pragma once

#include <span>

#include "kernels/detection/camera.h"

namespace ingot {

using kernels::Camera;
using kernels::Position;
using kernels::Rectangle;
using kernels::RoadObject;

// Builds a camera from a row-major 3x4 projection, such as KITTI's P2, with level ground.
Camera camera_of(std::span<const double, 12> projection);
// Returns the upward unit normal, from a ground normal of any sign and length in camera axes.
Position upward_normal(std::span<const double, 3> normal);
void check_camera_fits(const Camera& camera, int width, int height);
// Whether the principal point is so far from the centre that the frame may have been resized.
bool is_off_centre(const Camera& camera, int width, int height);

}  // namespace ingot
