// Surface areas come from marching cubes. The surface cuts each edge that has one end inside at its
// middle. It encloses the inside or the outside corners, whichever are fewer, and separates corners
// that share no edge. A polygon that is not flat gets the triangulation with the largest area in a
// unit cube. This reproduces the table of Nikolov et al., which FLARE uses.
#include "models/segmentation/surfaces.h"

#include <bit>
#include <cmath>
#include <vector>

#include "models/segmentation/box.h"

namespace ingot::segmentation {
namespace {

struct CutEdge {
  int inside, outside;

  double middle(int axis) const {
    return ((inside >> (2 - axis) & 1) + (outside >> (2 - axis) & 1)) / 2.0;
  }
};

// Traces the surface's polygons in a cube. Each starts on an edge that no earlier one has cut.
std::vector<std::vector<CutEdge>> polygons_of(unsigned corners) {
  const auto has = [&](int corner) { return (corners >> corner & 1U) != 0; };
  std::vector<std::vector<CutEdge>> polygons;
  std::array<std::array<bool, 8>, 8> cut{};
  for (int corner = 0; corner < 8; ++corner) {
    for (const int along : {1, 2, 4}) {
      CutEdge edge{corner, corner ^ along};
      if (!has(edge.inside) || has(edge.outside) || cut[edge.inside][edge.outside]) continue;
      std::vector<CutEdge>& polygon = polygons.emplace_back();
      // A face is named by the axis that it does not extend along.
      for (int face = along == 1 ? 2 : 1; !cut[edge.inside][edge.outside];) {
        cut[edge.inside][edge.outside] = true;
        polygon.push_back(edge);
        const int across = 7 ^ face ^ edge.inside ^ edge.outside;
        const CutEdge opposite{edge.inside ^ across, edge.outside ^ across};
        if (!has(opposite.inside)) {
          edge = {edge.inside, opposite.inside};
        } else {
          edge = has(opposite.outside) ? CutEdge{opposite.outside, edge.outside} : opposite;
        }
        face ^= 7 ^ edge.inside ^ edge.outside;
      }
    }
  }
  return polygons;
}

double triangle_area(const CutEdge& a, const CutEdge& b, const CutEdge& c, const Vector3& spacing) {
  const auto side = [&](const CutEdge& to, int axis) {
    return (to.middle(axis % 3) - a.middle(axis % 3)) * spacing[axis % 3];
  };
  const auto normal = [&](int axis) {
    return side(b, axis + 1) * side(c, axis + 2) - side(b, axis + 2) * side(c, axis + 1);
  };
  return std::hypot(normal(0), normal(1), normal(2)) / 2;
}

// Finds the triangulation that is largest in a unit cube. Returns its area there and at `spacing`.
std::array<double, 2> largest_areas(std::span<const CutEdge> polygon, const Vector3& spacing) {
  std::array<double, 2> largest{};
  for (size_t apex = 1; apex + 1 < polygon.size(); ++apex) {
    const auto before = largest_areas(polygon.first(apex + 1), spacing);
    const auto after = largest_areas(polygon.subspan(apex), spacing);
    const auto area = [&](const Vector3& sides) {
      return triangle_area(polygon.front(), polygon[apex], polygon.back(), sides);
    };
    largest = std::max(
        largest, {before[0] + after[0] + area({1, 1, 1}), before[1] + after[1] + area(spacing)});
  }
  return largest;
}

// A piece of surface at a voxel corner. `corners` says which of the eight voxels there are inside.
struct SurfaceElement {
  Index3 at;
  uint8_t corners;
};

std::vector<SurfaceElement> surface_of(std::span<const uint8_t> masks, const Index3& size, int bit,
                                       bool planar) {
  std::vector<SurfaceElement> surface;
  const std::vector<uint8_t> outside(size[2]);
  // A picture is taken to go on in depth, so that only its outlines are surfaces.
  Box{{}, {planar ? 1 : size[0] + 1, size[1] + 1, 1}}.for_rows([&](Index3 at) {
    std::array<const uint8_t*, 4> rows{};
    for (int i = 0; i < 4; ++i) {
      const Index3 start{planar ? 0 : at[0] - 1 + i / 2, at[1] - 1 + i % 2, 0};
      rows[i] = contains(size, start) ? &masks[flatten(start, size)] : outside.data();
    }
    for (unsigned corners = 0; at[2] <= size[2]; ++at[2]) {
      corners = corners >> 1 & 0x55U;
      for (int i = 0; i < 4 && at[2] < size[2]; ++i)
        corners |= (rows[i][at[2]] >> bit & 1U) << (2 * i + 1);
      if (corners != 0 && corners != 0xFF) surface.push_back({at, uint8_t(corners)});
    }
  });
  return surface;
}

// A k-d tree, whose cost grows with the surface. The cost of a distance transform would grow with
// the bounding box, which one stray voxel can stretch over the whole scan.
class NearestElement {
 public:
  NearestElement(const std::vector<SurfaceElement>& surface, const Vector3& spacing)
      : spacing_(spacing) {
    std::ranges::transform(surface, std::back_inserter(points_), &SurfaceElement::at);
    build(0, points_);
    nearest_ = points_.front();
  }

  // The previous result is the first guess, so the search is fastest for queries in scan order.
  double distance(const Index3& from) {
    from_ = from;
    best_squared_ = squared_gap({nearest_, {1, 1, 1}});
    search(0, points_);
    return std::sqrt(best_squared_);
  }

 private:
  static constexpr size_t kLeafSize = 16;

  void build(size_t node, std::span<Index3> points) {
    Box box;
    for (const Index3& point : points) box.include({point, {1, 1, 1}});
    boxes_.resize(std::max(boxes_.size(), node + 1));
    boxes_[node] = box;
    if (points.size() <= kLeafSize) return;
    const int axis =
        std::ranges::max({0, 1, 2}, {}, [&](int a) { return (box.size[a] - 1) * spacing_[a]; });
    const size_t half = points.size() / 2;
    std::ranges::nth_element(points, points.begin() + ptrdiff_t(half), {},
                             [&](const Index3& p) { return p[axis]; });
    build(2 * node + 1, points.first(half));
    build(2 * node + 2, points.subspan(half));
  }

  double squared_gap(const Box& box) const {
    double sum = 0;
    for (int a = 0; a < 3; ++a) {
      const double gap =
          std::max({box.first[a] - from_[a], from_[a] - box.end(a) + 1, 0}) * spacing_[a];
      sum += gap * gap;
    }
    return sum;
  }

  void search(size_t node, std::span<const Index3> points) {
    if (squared_gap(boxes_[node]) >= best_squared_) return;
    if (points.size() <= kLeafSize) {
      for (const Index3& point : points) {
        if (const double gap = squared_gap({point, {1, 1, 1}}); gap < best_squared_)
          best_squared_ = gap, nearest_ = point;
      }
      return;
    }
    const std::array halves{points.first(points.size() / 2), points.subspan(points.size() / 2)};
    const size_t nearer = squared_gap(boxes_[2 * node + 2]) < squared_gap(boxes_[2 * node + 1]);
    for (const size_t side : {nearer, 1 - nearer}) search(2 * node + 1 + side, halves[side]);
  }

  Vector3 spacing_;
  std::vector<Index3> points_;
  std::vector<Box> boxes_;
  Index3 from_{}, nearest_{};
  double best_squared_ = 0;
};

}  // namespace

std::array<double, 256> surface_element_areas(const Vector3& spacing) {
  std::array<double, 256> areas{};
  for (unsigned corners = 0; corners < areas.size(); ++corners) {
    for (const auto& polygon : polygons_of(std::popcount(corners) > 4 ? corners ^ 0xFFU : corners))
      areas[corners] += largest_areas(polygon, spacing)[1];
  }
  return areas;
}

SurfaceDistances compare_surfaces(std::span<const uint8_t> masks, const Index3& size,
                                  const Vector3& spacing, double tolerance, bool planar) {
  const std::array<double, 256> areas = surface_element_areas(spacing);
  const std::array surfaces{surface_of(masks, size, 0, planar), surface_of(masks, size, 1, planar)};
  double both = 0;
  double beyond = 0;
  SurfaceDistances gap{};
  for (const int side : {0, 1}) {
    NearestElement other(surfaces[1 - side], spacing);
    std::vector<std::pair<double, double>> distances_and_areas;
    double total = 0;
    for (const auto& [at, corners] : surfaces[side]) {
      const auto [distance, area] =
          distances_and_areas.emplace_back(other.distance(at), areas[corners]);
      total += area;
      if (distance > tolerance) beyond += area;
    }
    std::ranges::sort(distances_and_areas);
    double nearer = 0;
    for (const auto& [distance, area] : distances_and_areas) {
      if (nearer < 0.95 * total) gap.hd95 = std::max(gap.hd95, distance);
      nearer += area;
    }
    both += total;
  }
  gap.nsd = std::max(1 - beyond / both, 0.0);
  return gap;
}

}  // namespace ingot::segmentation
