// The surface cuts each edge that has one end inside, at its middle. It goes around the fewer of
// the two kinds of voxel, and keeps apart those that share no edge. A polygon that is not flat is
// cut into the triangles that are largest in a cube. These rules give the areas of Nikolov et al.'s
// table, with which FLARE scores.
#include "models/segmentation/surface_elements.h"

#include <bit>
#include <cmath>
#include <span>
#include <vector>

namespace ingot::segmentation {
namespace {

struct CutEdge {
  int inside, outside;

  double middle(int axis) const {
    return ((inside >> (2 - axis) & 1) + (outside >> (2 - axis) & 1)) / 2.0;
  }
};

// Each starts on an edge that no earlier one has cut.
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

// Its area in a cube, and then at this spacing.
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

}  // namespace

std::array<double, 256> surface_element_areas(const Vector3& spacing) {
  std::array<double, 256> areas{};
  for (unsigned corners = 0; corners < areas.size(); ++corners) {
    for (const auto& polygon : polygons_of(std::popcount(corners) > 4 ? corners ^ 0xFFU : corners))
      areas[corners] += largest_areas(polygon, spacing)[1];
  }
  return areas;
}

}  // namespace ingot::segmentation
