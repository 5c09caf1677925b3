// Drawn faces with known landmarks, and photographs' files.
#pragma once

#include "io/annotations/faces/annotations.h"
#include "io/image/picture.h"
#include "tests/support/scratch.h"

namespace ingot::test {

// Two eyes, a nose and the corners of a mouth, each a dot of its own colour.
struct DrawnFace {
  explicit DrawnFace(int index);

  Picture picture;
  Points points;
};

// With an EXIF orientation, unless that is 0. The pixels are stored as they are given.
std::string jpeg_of(const Picture& picture, int orientation = 0);
std::string png_of(const Picture& picture, int orientation = 0);

std::string png_chunk(const std::string& type, const std::string& data);

// face_00.png and face_00.pts, and so on.
void write_faces(const Scratch& scratch, const fs::path& folder, int count, int first = 0);

// Without its line end.
std::string tsv_row(const std::string& image, const Points& points);

}  // namespace ingot::test
