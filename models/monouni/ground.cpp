#include <numbers>

#include "io/text.h"
#include "models/monouni/dataset.h"

namespace ingot::monouni {
namespace {

constexpr double kDegree = std::numbers::pi / 180;
constexpr double kMaxPitch = 3 * kDegree;
constexpr double kSteepestRoad = 5 * kDegree;

// The least-squares slope of the points where objects stand, seen from the side. `lower_bound` is
// that slope less two standard errors.
struct RoadSlope {
  explicit RoadSlope(std::span<const Position> feet) {
    const auto count = double(feet.size());
    double mean_z = 0, mean_y = 0;
    for (const Position& foot : feet) mean_z += foot.z / count, mean_y += foot.y / count;
    double zz = 0, zy = 0, yy = 0;
    for (const Position& foot : feet) {
      const double z = foot.z - mean_z, y = foot.y - mean_y;
      zz += z * z, zy += z * y, yy += y * y;
    }
    if (feet.size() < 3 || zz < 1) return;
    fitted = std::abs(zy / zz);
    lower_bound = fitted - 2 * std::sqrt(std::max(yy - zy * zy / zz, 0.0) / (count - 2) / zz);
  }

  double fitted = 0, lower_bound = 0;
};

}  // namespace

bool is_tilted(const Camera& camera) { return -camera.up.y < std::cos(kMaxPitch); }

std::vector<std::string> ground_problems(std::span<const Frame> frames, bool trained_tilted) {
  struct Seen {
    std::vector<std::string> frames;
    std::vector<Position> feet;
  };
  // Pool each camera's frames: one frame may show a hill, but together they show the camera's tilt.
  std::map<std::array<float, 4>, Seen> by_camera;
  for (const Frame& frame : frames) {
    if (frame.has_ground) continue;
    Seen& seen = by_camera[{frame.camera.fx, frame.camera.fy, frame.camera.cx, frame.camera.cy}];
    seen.frames.push_back(frame.files.name);
    for (const RoadObject& object : frame.objects) seen.feet.push_back(object.foot);
  }
  std::vector<std::string> problems;
  for (const auto& [camera, seen] : by_camera) {
    const RoadSlope slope(seen.feet);
    const bool shows_tilt = slope.lower_bound > std::tan(kSteepestRoad);
    if (!shows_tilt && !trained_tilted) continue;
    problems.push_back(fmt::format(
        "{}: no ground plane is given, and {}. Add denorm/ID.txt for each frame. {}",
        short_list(seen.frames),
        shows_tilt ? fmt::format("the labels show a camera that is tilted by {:.0f} degrees",
                                 std::atan(slope.fitted) / kDegree)
                   : "the model was trained with tilted cameras",
        kGroundCure));
  }
  return problems;
}

}  // namespace ingot::monouni
