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

// The smallest that holds them all, about the centre of their box.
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
  std::optional<Square> crop = {};      // upstream's TSV gives one
  std::optional<Square> detected = {};  // around a face detector's box
  std::optional<std::array<int, 2>> image_size = {};
  std::vector<std::string> tags = {};
};

struct FaceFile {
  std::vector<FaceRecord> faces;
  std::vector<std::string> problems;
};

// In the order of preference, where a folder has the same faces in several.
enum class FaceFormat : uint8_t { tsv, wflw, coco, dlib, pts };

std::string_view name_of(FaceFormat format);
// By the file's name and start. Nothing if it is none of them.
std::optional<FaceFormat> face_format(const fs::path& path);
// Goes on past a bad face, so that all problems are found in one pass. A point that is written as
// -1, -1 is unlabelled.
FaceFile read_faces(const fs::path& path, FaceFormat format, int pts_origin);

std::string to_pts_text(const Points& points, int origin);

}  // namespace ingot
