#include "io/image/drawing.h"
#include "models/monouni/family.h"

namespace ingot::monouni {
namespace {

constexpr float kNearPlane = 0.1F;
constexpr int kAboveSide = 400;
constexpr float kGridStep = 10;

// In a corner's index, bit 0 selects the front, bit 1 the top and bit 2 the side.
std::array<Position, 8> corners_of(const Camera& camera, const RoadObject& object) {
  const auto [along, up, across] = camera.axes_at(object.yaw);
  std::array<Position, 8> corners;
  for (int i = 0; i < 8; ++i) {
    corners[i] = camera.from_labels(object.foot) + along * ((float(i & 1) - 0.5F) * object.length) +
                 up * (float(i >> 1 & 1) * object.height) +
                 across * ((float(i >> 2) - 0.5F) * object.width);
  }
  return corners;
}

}  // namespace

void draw_boxes(Picture& picture, const Camera& camera, std::span<const RoadObject> objects,
                float scale) {
  const float radius = std::max(float(picture.width) / 1600, 0.5F);
  for (const RoadObject& object : objects) {
    const std::array<Position, 8> corners = corners_of(camera, object);
    const auto pixel = [&](const Position& own, const Position& other) {
      const float cut = own.z < kNearPlane ? (kNearPlane - own.z) / (other.z - own.z) : 0;
      const auto [x, y] = camera.project(own * (1 - cut) + other * cut);
      return kernels::Point2{x * scale, y * scale};
    };
    const auto join = [&](int a, int b) {
      if (std::max(corners[a].z, corners[b].z) > kNearPlane)
        draw_line(picture, pixel(corners[a], corners[b]), pixel(corners[b], corners[a]), radius,
                  class_colour(object.class_id));
    };
    for (int corner = 0; corner < 8; ++corner) {
      for (const int bit : {1, 2, 4}) {
        if ((corner & bit) == 0) join(corner, corner | bit);
      }
    }
    join(1, 7);
    join(3, 5);
  }
}

Picture view_from_above(const Camera& camera, std::span<const RoadObject> ground_truth,
                        std::span<const RoadObject> detections) {
  const Position ahead = camera.axes_at(0)[2];
  float reach = 3 * kGridStep;
  for (const RoadObject& object : ground_truth.empty() ? detections : ground_truth)
    reach = std::fmin(std::fmax(reach, object.foot.dot(ahead) + kGridStep), 30 * kGridStep);
  const float scale = kAboveSide / reach;
  const auto pixel = [&](const Position& p) {
    return kernels::Point2{kAboveSide / 2.F + p.x * scale, kAboveSide - p.dot(ahead) * scale};
  };

  Picture picture{kAboveSide, kAboveSide,
                  std::vector(size_t{kAboveSide} * kAboveSide, Colour{28, 28, 32})};
  const Position right{1, 0, 0};
  for (int line = -int(reach / kGridStep); line <= int(reach / kGridStep); ++line) {
    for (const auto& [along, across] : {std::pair{ahead, right}, {right, ahead}}) {
      const Position middle = across * (float(line) * kGridStep);
      draw_line(picture, pixel(middle + along * -reach), pixel(middle + along * reach), 0.2F,
                {64, 64, 70});
    }
  }
  const auto outline = [&](const RoadObject& object, float radius, const Colour& colour) {
    const std::array<Position, 8> corners = corners_of(camera, object);
    for (const auto& [a, b] : {std::pair{0, 1}, {1, 5}, {5, 4}, {4, 0}})
      draw_line(picture, pixel(corners[a]), pixel(corners[b]), radius, colour);
    draw_line(picture, pixel(camera.from_labels(object.foot)),
              pixel((corners[1] + corners[5]) * 0.5F), radius, colour);
  };
  for (const RoadObject& truth : ground_truth) outline(truth, 0.9F, {255, 255, 255});
  for (const RoadObject& object : detections) outline(object, 0.5F, class_colour(object.class_id));
  return picture;
}

}  // namespace ingot::monouni
