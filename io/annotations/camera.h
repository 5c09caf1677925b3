// Validation of user-supplied cameras. Values that the network cannot work with are refused.
#pragma once

#include <span>
#include <string>
#include <vector>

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
void warn_if_off_centre(const std::string& frame, const Camera& camera, int width, int height);

// A calibration may be of the pixels as they are stored, so an EXIF rotation is worth a warning.
void warn_of_reoriented(const std::vector<std::string>& frames);

}  // namespace ingot
