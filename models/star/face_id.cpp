// Knows a face by its photograph and its place in that. See dataset.h.
#include "io/digest.h"
#include "models/star/dataset.h"

namespace ingot::star {

// The digest is that of the grid cell with the face's centre. Other annotations of the face have a
// slightly different centre, so the cells around it are its aliases.
CaseId face_id(const std::string& name, uint64_t photograph, const Square& place) {
  constexpr float kCells = 128;
  constexpr float kFarthest = 4;  // in cells
  const auto cell_of = [](float fraction) { return int(std::floor(fraction * kCells)); };
  const auto digest_at = [&](int x, int y) {
    return Digest().add(fmt::format("{} {} {}", photograph, x, y)).value();
  };
  const auto [x, y] = place.centre;
  const float reach = std::min(place.side / 8, kFarthest / kCells);
  CaseId id{name, digest_at(cell_of(x), cell_of(y))};
  for (int row = cell_of(y - reach); row <= cell_of(y + reach); ++row) {
    for (int column = cell_of(x - reach); column <= cell_of(x + reach); ++column)
      id.aliases.push_back(digest_at(column, row));
  }
  return id;
}

// The places are in a frame that the pixels themselves decide: the longer side is x, and the
// brighter end of each axis comes last. A mirrored or turned copy then gives the same places.
std::vector<Square> places_of(std::span<const FaceRecord> upright, const Picture& photo) {
  std::array<int64_t, 2> moments{};
  for (int64_t y = 0; y < photo.height; ++y) {
    for (int64_t x = 0; x < photo.width; ++x) {
      const auto [red, green, blue] = photo.pixels[y * photo.width + x];
      moments[0] += (red + green + blue) * (2 * x + 1 - photo.width);
      moments[1] += (red + green + blue) * (2 * y + 1 - photo.height);
    }
  }
  const bool transposed =
      std::pair{photo.width, std::abs(moments[0])} < std::pair{photo.height, std::abs(moments[1])};
  const auto longer = float(std::max(photo.width, photo.height));
  std::vector<Square> places;
  for (const FaceRecord& face : upright) {
    const auto [centre, side] = square_around(face.points);
    const float x = (moments[0] < 0 ? float(photo.width - 1) - centre.x : centre.x) / longer;
    const float y = (moments[1] < 0 ? float(photo.height - 1) - centre.y : centre.y) / longer;
    places.push_back({transposed ? Point2{y, x} : Point2{x, y}, side / longer});
  }
  return places;
}

}  // namespace ingot::star
