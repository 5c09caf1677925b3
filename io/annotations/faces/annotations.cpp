#include <boost/algorithm/string.hpp>
#include <climits>
#include <fstream>

#include "io/annotations/faces/formats.h"
#include "io/table.h"
#include "io/text.h"

namespace ingot {
namespace {

std::string start_of(const fs::path& path) {
  std::string text(size_t{64} << 10, '\0');
  std::ifstream in(path, std::ios::binary);
  text.resize(in.read(text.data(), std::ssize(text)).gcount());
  return text;
}

}  // namespace

float faces::coordinate(double value) {
  if (!(std::abs(value) < 1e6))
    refuse("has the coordinate {}, which no photograph has. Correct it", value);
  return float(value);
}

float faces::coordinate(const std::string& text) {
  const std::optional<double> value = number_in_cell(boost::trim_copy(text));
  if (!value) refuse("has \"{:.40}\" where a number should be. Correct it", text);
  return coordinate(*value);
}

Square faces::square_of_box(float left, float top, float width, float height) {
  if (width <= 0 || height <= 0)
    refuse("has a box of no size ({} by {}). Correct it, or remove the face", width, height);
  return {{left + width / 2, top + height / 2}, std::max(width, height)};
}

void faces::add_face(FaceFile& file, const std::string& place,
                     const std::function<void(FaceRecord&)>& read) {
  collect_errors(file.problems, [&] {
    FaceRecord face{place, {}};
    with_context(place, [&] { read(face); });
    boost::trim(face.image);
    if (face.image.empty()) refuse("{}: names no image. Add its path", place);
    if (face.image.size() > PATH_MAX)  // many faces may each hold a copy
      refuse("{}: its image's path is longer than any file's. Correct it", place);
    std::ranges::replace(face.image, '\\', '/');
    file.faces.push_back(std::move(face));
  });
}

std::string_view name_of(FaceFormat format) {
  return std::array{"STAR's TSV", "WFLW's lists", "COCO keypoints", "dlib's XML",
                    ".pts files"}[size_t(format)];
}

std::optional<FaceFormat> face_format(const fs::path& path) {
  const std::string extension = lowercase(path.extension());
  if (extension == ".pts") return FaceFormat::pts;
  const bool is_list = extension == ".tsv" || extension == ".txt" || extension == ".csv";
  if (!is_list && extension != ".json" && extension != ".xml") return std::nullopt;

  std::string start = start_of(path);
  std::erase(start, '\0');  // so that a UTF-16 file is recognised and refused, not skipped
  const auto has = [folded = lowercase(start)](const char* text) {
    return folded.find(text) != std::string::npos;
  };
  if (extension == ".xml") return has("<dataset") ? std::optional(FaceFormat::dlib) : std::nullopt;
  if (extension == ".json")
    return has("\"images\"") || has("\"annotations\"") ? std::optional(FaceFormat::coco)
                                                       : std::nullopt;
  const std::vector<std::string> lines = split_text(start, "\r\n");
  if (std::ranges::any_of(lines, faces::is_tsv_row)) return FaceFormat::tsv;
  if (std::ranges::any_of(lines, faces::is_wflw_row)) return FaceFormat::wflw;
  const std::string name = lowercase(path.filename());
  if (name == "train.tsv" || name == "test.tsv") return FaceFormat::tsv;
  if (name.starts_with("list_98pt")) return FaceFormat::wflw;
  return std::nullopt;
}

FaceFile read_faces(const fs::path& path, FaceFormat format, int pts_origin) {
  constexpr std::array kReaders{faces::read_tsv, faces::read_wflw, faces::read_coco,
                                faces::read_dlib};
  FaceFile file;
  collect_errors(file.problems, [&] {
    file = format == FaceFormat::pts ? FaceFile{{faces::read_pts(path, pts_origin)}, {}}
                                     : kReaders[size_t(format)](path);
  });
  const float unlabelled = format == FaceFormat::pts ? float(-1 - pts_origin) : -1;
  for (FaceRecord& face : file.faces) {
    if (std::ranges::any_of(
            face.points, [&](const Point2& p) { return p.x == unlabelled && p.y == unlabelled; }))
      face.points.clear();
  }
  return file;
}

}  // namespace ingot
