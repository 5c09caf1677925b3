// A pinhole camera and the 3D boxes that it sees. Its axes are x right, y down and z forward, in
// metres.
#pragma once

#include <algorithm>

#include "kernels/core/pictures.h"

namespace ingot::kernels {

constexpr float kHalfTurn = 3.14159265F;

HOST_DEVICE float wrap_angle(float angle) { return remainderf(angle, 2 * kHalfTurn); }

struct Position {
  float x, y, z;

  HOST_DEVICE Position operator+(const Position& p) const { return {x + p.x, y + p.y, z + p.z}; }
  HOST_DEVICE Position operator*(float factor) const {
    return {x * factor, y * factor, z * factor};
  }
  HOST_DEVICE float dot(const Position& p) const { return x * p.x + y * p.y + z * p.z; }
};

struct Rectangle {
  float left, top, right, bottom;

  HOST_DEVICE float width() const { return right - left; }
  HOST_DEVICE float height() const { return bottom - top; }
  HOST_DEVICE float area() const { return width() * height(); }
  HOST_DEVICE Point2 centre() const { return {(left + right) / 2, (top + bottom) / 2}; }
  HOST_DEVICE float area_inside(const Rectangle& other) const {
    return fmaxf(fminf(right, other.right) - fmaxf(left, other.left), 0) *
           fmaxf(fminf(bottom, other.bottom) - fmaxf(top, other.top), 0);
  }
};

// A line of a KITTI label file, in its order.
struct RoadObject {
  int32_t class_id;
  float truncation, occlusion;
  float alpha;  // the observation angle: the yaw minus the angle of the viewing ray
  Rectangle box;
  float height, width, length;
  Position foot;  // the centre of its bottom face
  float yaw;
  float score = 1;
};

struct Camera {
  float fx, fy, cx, cy;
  Point2 origin = {0, 0};    // of the labels' coordinates, which KITTI gives for another camera
  Position up = {0, -1, 0};  // the ground's unit normal

  HOST_DEVICE float inverse_focal() const {
    return sqrtf(1 / (fx * fx) + 1 / (fy * fy)) / 1.41421356F;
  }
  HOST_DEVICE float pitch_sine() const { return -up.z / hypotf(up.y, up.z); }
  // The factor by which the camera's pitch scales apparent size, along a ray whose y / z is
  // `slope`.
  HOST_DEVICE float foreshortening(float slope) const {
    return (slope * up.z - up.y) / hypotf(up.y, up.z);
  }
  HOST_DEVICE float ray_angle(float column) const { return atan2f(column - cx, fx); }

  HOST_DEVICE Position from_labels(const Position& p) const {
    return p + Position{origin.x, origin.y, 0};
  }
  HOST_DEVICE Position centre_of(const RoadObject& object) const {
    return from_labels(object.foot + up * (object.height / 2));
  }
  HOST_DEVICE Point2 project(const Position& p) const {
    return {fx * p.x / p.z + cx, fy * p.y / p.z + cy};
  }
  HOST_DEVICE Position ray_through(const Point2& pixel) const {
    return {(pixel.x - cx) / fx, (pixel.y - cy) / fy, 1};
  }
  // Returns the length, height and width axes of a box that stands on the ground.
  HOST_DEVICE std::array<Position, 3> axes_at(float yaw) const {
    const Position ahead{0, up.z, -up.y};
    return {Position{cosf(yaw), 0, 0} + ahead * -sinf(yaw), Position{0, up.y, up.z},
            Position{sinf(yaw), 0, 0} + ahead * cosf(yaw)};
  }

  // Returns the depth at which a pixel's ray first hits the object's 3D box, or 0 if it misses.
  HOST_DEVICE float depth_of_hit(const Point2& pixel, const RoadObject& object) const {
    const std::array<Position, 3> axes = axes_at(object.yaw);
    const std::array<float, 3> halves{object.length / 2, object.height / 2, object.width / 2};
    const Position centre = from_labels(object.foot) + axes[1] * halves[1];
    const Position ray = ray_through(pixel);
    float enters = -INFINITY;
    float leaves = INFINITY;
    UNROLL
    for (int a = 0; a < 3; ++a) {
      const float reach = halves[a] * axes[a].dot(axes[a]);
      const float one = (axes[a].dot(centre) - reach) / axes[a].dot(ray);
      const float other = (axes[a].dot(centre) + reach) / axes[a].dot(ray);
      enters = fmaxf(enters, fminf(one, other));
      leaves = fminf(leaves, fmaxf(one, other));
    }
    if (enters > leaves || leaves <= 0) return 0;
    return enters > 0 ? enters : leaves;
  }
};

// The camera and geometry of one input image, which the network needs besides its pixels.
struct View {
  Camera camera;
  float frame_width, frame_height;
  Rectangle shown;  // the frame's pixels that the input covers
};

// Overlapping depth ranges, each with its own network outputs. Depths are normalised by the focal
// length, so each range is widened to cover every camera from `shortest_focal` to `longest_focal`.
struct DepthBins {
  static constexpr int kMaxCount = 8;
  static constexpr float kMargin = 4.5F;

  int count;
  std::array<float, kMaxCount> nearest, farthest;
  float shortest_focal, longest_focal;

  HOST_DEVICE bool holds(int bin, float normalised) const {
    return (bin == 0 || normalised > nearest[bin] / longest_focal) &&
           normalised < farthest[bin] / shortest_focal;
  }
  HOST_DEVICE float lowest(int bin) const { return (nearest[bin] - kMargin) / longest_focal; }
  HOST_DEVICE float span(int bin) const {
    return (farthest[bin] + kMargin) / shortest_focal - lowest(bin);
  }
};

}  // namespace ingot::kernels
