#include "models/monouni/overlaps.h"

namespace ingot::monouni {
namespace {

using Spot = std::array<double, 2>;  // x and z
using Polygon = std::vector<Spot>;

// Anticlockwise, with z up.
Polygon footprint(const RoadObject& object) {
  const double cosine = std::cos(double{object.yaw});
  const double sine = std::sin(double{object.yaw});
  Polygon corners;
  for (const auto& [along, across] : {Spot{1, 1}, Spot{-1, 1}, Spot{-1, -1}, Spot{1, -1}}) {
    const double x = along * object.length / 2;
    const double z = across * object.width / 2;
    corners.push_back(
        {object.foot.x + cosine * x + sine * z, object.foot.z - sine * x + cosine * z});
  }
  return corners;
}

// Twice the area of a triangle, which is positive if `p` is to the left of the line from a to b.
double side_of(const Spot& a, const Spot& b, const Spot& p) {
  return (b[0] - a[0]) * (p[1] - a[1]) - (b[1] - a[1]) * (p[0] - a[0]);
}

Polygon part_left_of(const Polygon& polygon, const Spot& a, const Spot& b) {
  Polygon part;
  for (size_t i = 0; i < polygon.size(); ++i) {
    const Spot& from = polygon[i];
    const Spot& to = polygon[(i + 1) % polygon.size()];
    const double before = side_of(a, b, from);
    const double after = side_of(a, b, to);
    if (before >= 0) part.push_back(from);
    if ((before >= 0) == (after >= 0)) continue;
    const double share = before / (before - after);
    part.push_back({std::lerp(from[0], to[0], share), std::lerp(from[1], to[1], share)});
  }
  return part;
}

double shared_ground(const RoadObject& a, const RoadObject& b) {
  const double reach = (a.length + a.width + b.length + b.width) / 2;
  if (!(std::abs(a.foot.x - b.foot.x) < reach && std::abs(a.foot.z - b.foot.z) < reach)) return 0;
  Polygon shared = footprint(a);
  const Polygon other = footprint(b);
  for (size_t i = 0; i < other.size(); ++i)
    shared = part_left_of(shared, other[i], other[(i + 1) % other.size()]);
  double area = 0;
  for (size_t i = 2; i < shared.size(); ++i)
    area += side_of(shared[0], shared[i - 1], shared[i]) / 2;
  return area;
}

double over_union(double shared, double a, double b) {
  return shared > 0 && a > 0 && b > 0 ? shared / (a + b - shared) : 0;
}

}  // namespace

double overlap(Space space, const RoadObject& a, const RoadObject& b) {
  if (space == Space::image)
    return over_union(a.box.area_inside(b.box), a.box.area(), b.box.area());
  const double ground_a = double{a.length} * a.width;
  const double ground_b = double{b.length} * b.width;
  if (space == Space::from_above) return over_union(shared_ground(a, b), ground_a, ground_b);
  const double height =
      std::min(a.foot.y, b.foot.y) - std::max(a.foot.y - a.height, b.foot.y - b.height);
  return over_union(shared_ground(a, b) * std::max(height, 0.0), ground_a * a.height,
                    ground_b * b.height);
}

}  // namespace ingot::monouni
