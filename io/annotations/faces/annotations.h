// Files of face landmarks and boxes. Points count from 0, with pixel centres on whole numbers.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "io/files.h"
#include "kernels/core/pictures.h"

namespace ingot {

using kernels::Point2;
using Points = std::vector<Point2>;

struct Square {
  Point2 centre;
  float side;
};

// Returns the smallest square that holds all the points and is centred on their bounding box.
inline Square square_around(std::span<const Point2> points) {
  const auto [left, right] = std::ranges::minmax(points, {}, &Point2::x);
  const auto [top, bottom] = std::ranges::minmax(points, {}, &Point2::y);
  return {{(left.x + right.x) / 2, (top.y + bottom.y) / 2},
          std::max(right.x - left.x, bottom.y - top.y)};
}

struct FaceRecord {
  std::string place;   // its file and line
  std::string image;   // as the file names it, with forward slashes; empty in a .pts file
  Points points = {};  // empty unless all of them are labelled
  std::optional<Square> crop = {};      // only STAR's TSV gives one
  std::optional<Square> detected = {};  // around a face detector's box
  std::optional<std::array<int, 2>> image_size = {};
  std::vector<std::string> tags = {};
};

struct FaceFile {
  std::vector<FaceRecord> faces;
  std::vector<std::string> problems;
  std::vector<std::string> point_names = {};  // only dlib's XML gives them
};

// Listed in order of preference, for a folder that holds the same faces in several formats.
enum class FaceFormat : uint8_t { tsv, wflw, coco, dlib, pts };

std::string_view name_of(FaceFormat format);
// Detects the format from the file's name and first bytes. Returns nothing for any other file.
std::optional<FaceFormat> face_format(const fs::path& path);
// Continues after a bad face, so that one pass finds every problem. A point that is written as -1,
// -1 is unlabelled.
FaceFile read_faces(const fs::path& path, FaceFormat format, int pts_origin);

std::string to_pts_text(const Points& points, int origin);

}  // namespace ingot
