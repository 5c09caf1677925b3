// Cameras as users give them, checked. Each function refuses what the network cannot work with.
#pragma once

#include <span>

#include "kernels/detection/camera.h"

namespace ingot {

using kernels::Camera;
using kernels::Position;
using kernels::Rectangle;
using kernels::RoadObject;

// From a 3x4 matrix, row by row, as KITTI's P2. The ground is level.
Camera camera_of(std::span<const double, 12> projection);
// From any normal of the ground, in the camera's axes.
Position upward_normal(std::span<const double, 3> normal);
void check_camera_fits(const Camera& camera, int width, int height);
// Whether its principal point is so far from the middle that the frame may have been resized.
bool is_off_centre(const Camera& camera, int width, int height);

}  // namespace ingot
