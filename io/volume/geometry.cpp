#include "io/volume/geometry.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ingot {
namespace {

// The letters for the positive directions of the world's x, y and z, and then for the negative.
constexpr std::string_view kDirections = "LPSRAI";

// a + factor * b
Vector3 add_scaled(const Vector3& a, double factor, const Vector3& b) {
  return {a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]};
}

Vector3 corner(const Index3& size, int which) {
  return {(which >> 2) * (size[0] - 1.0), (which >> 1 & 1) * (size[1] - 1.0),
          (which & 1) * (size[2] - 1.0)};
}

}  // namespace

double dot(const Vector3& a, const Vector3& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

Vector3 cross(const Vector3& a, const Vector3& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

Vector3 difference(const Vector3& a, const Vector3& b) { return add_scaled(a, -1, b); }

double length(const Vector3& v) { return std::sqrt(dot(v, v)); }

Vector3 unit(const Vector3& v) { return add_scaled({}, 1 / length(v), v); }

Vector3 Geometry::to_world(const Vector3& index) const {
  Vector3 point = origin;
  for (int a = 0; a < 3; ++a) point = add_scaled(point, index[a] * spacing[a], axes[a]);
  return point;
}

Vector3 Geometry::to_index(const Vector3& point) const {
  return IndexMap({.origin = point}, *this)({0, 0, 0});
}

int main_direction(const Vector3& v) {
  return int(std::ranges::max_element(v, {}, [](double part) { return std::abs(part); }) -
             v.begin());
}

Index3 Geometry::nearest_axes() const {
  // Ties are broken by world direction, so that the order of the array's axes does not matter.
  const auto rank = [&](int a) {
    const double largest = axes[a][main_direction(axes[a])];
    return std::pair(std::abs(largest), add_scaled({}, largest < 0 ? -1 : 1, axes[a]));
  };
  Index3 by_alignment{0, 1, 2};
  std::ranges::sort(by_alignment, std::greater<>(), rank);
  Index3 order{-1, -1, -1};
  for (const int a : by_alignment) {
    Vector3 free{};
    for (int world = 0; world < 3; ++world)
      free[world] = order[world] < 0 ? 1 + std::abs(axes[a][world]) : 0;
    order[main_direction(free)] = a;
  }
  return order;
}

std::string Geometry::orientation() const {
  std::string letters(3, ' ');
  for (int world = 0; const int a : nearest_axes()) {
    letters[2 - a] = kDirections[axes[a][world] > 0 ? world : world + 3];
    ++world;
  }
  return letters;
}

double Geometry::skew_degrees() const {
  double cosine = 0;
  for (int a = 0; a < 3; ++a) cosine = std::max(cosine, std::abs(dot(axes[a], axes[(a + 1) % 3])));
  return std::asin(std::min(cosine, 1.0)) * 180 / std::numbers::pi;
}

Geometry Geometry::straightened() const {
  Geometry straight = *this;
  for (int a = 2; a >= 0; --a) {  // Gram-Schmidt, from the fastest axis
    Vector3 axis = axes[a];
    for (int b = a + 1; b < 3; ++b)
      axis = add_scaled(axis, -dot(axis, straight.axes[b]), straight.axes[b]);
    straight.axes[a] = unit(axis);
    straight.spacing[a] *= length(axis);

    double lowest = 0;
    double highest = 0;
    for (int which = 0; which < 8; ++which) {
      const Vector3 offset = add_scaled(to_world(corner(size, which)), -1, origin);
      const double index = std::round(dot(offset, straight.axes[a]) / straight.spacing[a]);
      lowest = std::min(lowest, index);
      highest = std::max(highest, index);
    }
    straight.size[a] = int(std::min(highest - lowest + 1, 1e6));
    straight.origin = add_scaled(straight.origin, lowest * straight.spacing[a], straight.axes[a]);
  }
  return straight;
}

std::optional<Geometry> Geometry::repaired() const {
  const double skew = skew_degrees();
  if (skew < kRoundingDegrees || skew >= kRepairableDegrees) return std::nullopt;
  return Geometry{size, spacing, origin, straightened().axes};
}

Geometry Geometry::reoriented(const std::string& wanted) const {
  if (!is_orientation(wanted)) return *this;
  const std::string own = orientation();
  const Index3 nearest = nearest_axes();
  Geometry other;
  Vector3 first{};
  for (int a = 0; a < 3; ++a) {
    const int from = nearest[kDirections.find(wanted[2 - a]) % 3];
    const bool reversed = own[2 - from] != wanted[2 - a];
    other.size[a] = size[from];
    other.spacing[a] = spacing[from];
    other.axes[a] = add_scaled({}, reversed ? -1 : 1, axes[from]);
    first[from] = reversed ? size[from] - 1 : 0;
  }
  other.origin = to_world(first);
  return other;
}

std::string Geometry::text() const {
  const auto list = [](const Vector3& v) {
    return fmt::format("({:.6g}, {:.6g}, {:.6g})", v[0] + 0.0, v[1] + 0.0, v[2] + 0.0);  // no "-0"
  };
  return fmt::format("size {}x{}x{}, spacing {}, origin {}, axes {} {} {}", size[2], size[1],
                     size[0], list({spacing[2], spacing[1], spacing[0]}), list(origin),
                     list(axes[2]), list(axes[1]), list(axes[0]));
}

bool is_orientation(std::string_view letters) {
  return letters.size() == 3 && std::ranges::all_of(std::array{"LR", "PA", "SI"}, [&](auto ends) {
           return letters.find_first_of(ends) != std::string_view::npos;
         });
}

int lateral_axis_of(std::string_view orientation) {
  return 2 - int(orientation.find_first_of("LR"));
}

Strides::Strides(const Geometry& reoriented, const Geometry& stored) {
  const Index3 from = reoriented.nearest_axes();
  const Index3 to = stored.nearest_axes();
  const std::array<int64_t, 3> pitches{int64_t{stored.size[1]} * stored.size[2], stored.size[2], 1};
  for (int world = 0; world < 3; ++world) {
    const bool reversed = dot(reoriented.axes[from[world]], stored.axes[to[world]]) < 0;
    steps[from[world]] = reversed ? -pitches[to[world]] : pitches[to[world]];
    if (reversed) first += (stored.size[to[world]] - 1) * pitches[to[world]];
  }
}

double displacement(const Geometry& a, const Geometry& b) {
  double largest = 0;
  for (int which = 0; which < 8; ++which) {
    const Vector3 at = corner(a.size, which);
    largest = std::max(length(difference(a.to_world(at), b.to_world(at))), largest);
  }
  return largest / std::ranges::min(a.spacing);
}

IndexMap::IndexMap(const Geometry& from, const Geometry& to) {
  for (int a = 0; a < 3; ++a) {
    const Vector3 normal = cross(to.axes[(a + 1) % 3], to.axes[(a + 2) % 3]);
    const Vector3 dual = add_scaled({}, 1 / (dot(normal, to.axes[a]) * to.spacing[a]), normal);
    shift_[a] = dot(dual, add_scaled(from.origin, -1, to.origin));
    for (int b = 0; b < 3; ++b) rows_[a][b] = dot(dual, from.axes[b]) * from.spacing[b];
  }
}

Vector3 IndexMap::operator()(const Index3& index) const {
  const Vector3 at{double(index[0]), double(index[1]), double(index[2])};
  return {shift_[0] + dot(rows_[0], at), shift_[1] + dot(rows_[1], at),
          shift_[2] + dot(rows_[2], at)};
}

}  // namespace ingot
