// The readers behind annotations.h, and their shared helpers.
#pragma once

#include "engine/error.h"
#include "io/annotations/faces/annotations.h"
#include "io/table.h"

namespace ingot::faces {

constexpr size_t kLargestFile = size_t{1} << 30;

bool is_tsv_row(const std::string& line);
bool is_wflw_row(const std::string& line);

FaceFile read_tsv(const fs::path& path);
FaceFile read_wflw(const fs::path& path);
FaceFile read_coco(const fs::path& path);
FaceFile read_dlib(const fs::path& path);
FaceRecord read_pts(const fs::path& path, int origin);

// These refuse a coordinate that is too large for any photograph, and an empty box.
float coordinate(double value);
float coordinate(const std::string& text);
Square square_of_box(float left, float top, float width, float height);

// Adds the face that `read` fills in. If `read` refuses, adds a problem at `place` instead.
void add_face(FaceFile& file, const std::string& place,
              const std::function<void(FaceRecord&)>& read);

}  // namespace ingot::faces
