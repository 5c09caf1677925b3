#include "io/annotations/camera.h"

#include "engine/error.h"
#include "io/console.h"
#include "io/text.h"

namespace ingot {

Camera camera_of(std::span<const double, 12> p) {
  if (!std::ranges::all_of(p, [](double value) { return std::abs(value) < 1e7; }))
    refuse("the projection has a number that is absurd, or not finite. Correct it");
  const double stray = std::max(
      {std::abs(p[1]) / 1e3, std::abs(p[4]), std::abs(p[8]), std::abs(p[9]), std::abs(p[10] - 1)});
  if (stray > 1e-3 || p[0] < 1 || p[5] < 1) {
    refuse(
        "the projection is not \"fx 0 cx tx 0 fy cy ty 0 0 1 tz\", with focal lengths in pixels. "
        "Give it row by row, in the camera's own axes");
  }
  return {
      float(p[0]), float(p[5]), float(p[2]), float(p[6]), {float(p[3] / p[0]), float(p[7] / p[5])}};
}

Position upward_normal(std::span<const double, 3> normal) {
  const double length = std::copysign(std::hypot(normal[0], normal[1], normal[2]), -normal[1]);
  if (!(-normal[1] / length > 0.2)) {
    refuse(
        "the ground's normal ({:.4g}) is nowhere near the camera's y axis. Give it with x to the "
        "right, y down and z forward",
        fmt::join(normal, ", "));
  }
  return {float(normal[0] / length), float(normal[1] / length), float(normal[2] / length)};
}

void check_camera_fits(const Camera& camera, int width, int height) {
  if (camera.cx >= 1 && camera.cy >= 1 && camera.cx <= float(width - 1) &&
      camera.cy <= float(height - 1))
    return;
  refuse(
      "the principal point ({:.6g}, {:.6g}) lies outside the frame of {}x{}. Give the calibration "
      "of this frame, at its present size",
      camera.cx, camera.cy, width, height);
}

bool is_off_centre(const Camera& camera, int width, int height) {
  return std::max(std::abs(camera.cx / float(width) - 0.5),
                  std::abs(camera.cy / float(height) - 0.5)) > 0.2;
}

void warn_if_off_centre(const std::string& frame, const Camera& camera, int width, int height) {
  if (!is_off_centre(camera, width, height)) return;
  warn(with_subject(frame,
                    "the principal point is far from the frame's middle. If the frame was resized, "
                    "scale its calibration too"));
}

void warn_of_reoriented(const std::vector<std::string>& frames) {
  if (frames.empty()) return;
  warn(
      fmt::format("{}: made upright by an EXIF tag. If the calibration is of the pixels as they "
                  "are stored, pass --set data.frame=stored",
                  short_list(frames)));
}

}  // namespace ingot
