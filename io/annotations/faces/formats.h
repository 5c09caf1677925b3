// What the readers of annotations.h share.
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

// These refuse what no photograph could hold, and a box of no size.
float coordinate(double value);
float coordinate(const std::string& text);
Square square_of_box(float left, float top, float width, float height);

// Adds the record that `read` gives, or its refusal as a problem at that place.
void add_face(FaceFile& file, const std::string& place,
              const std::function<void(FaceRecord&)>& read);

}  // namespace ingot::faces
