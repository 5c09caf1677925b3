#include "models/star/annotations.h"

#include "engine/error.h"
#include "io/console.h"
#include "io/text.h"
#include "models/star/predictor.h"

namespace ingot::star {
namespace {

bool has_landmarks(const AnnotationFile& file) {
  return !file.contents.problems.empty() ||
         std::ranges::any_of(file.contents.faces,
                             [](auto& face) { return !face.points.empty() || !face.detected; });
}

FaceRecord made_upright(FaceRecord face, const Photograph& photo, const Scheme& scheme) {
  for (Point2& point : face.points) point = photo.from_stored(point);
  for (std::optional<Square>* square : {&face.crop, &face.detected}) {
    if (*square) (*square)->centre = photo.from_stored((*square)->centre);
  }
  if (face.image_size && photo.was_on_its_side()) std::ranges::reverse(*face.image_size);
  if (photo.was_mirrored() && scheme.opposite.size() == face.points.size()) {
    const Points stored = face.points;
    for (size_t i = 0; i < stored.size(); ++i) face.points[i] = stored[scheme.opposite[i]];
  }
  return face;
}

// A subfolder that contains an overlay holds Ingot's own predictions. Its points are read as labels
// only if the user names that folder itself.
std::vector<fs::path> without_predictions(std::vector<fs::path> files, const fs::path& root) {
  std::set<fs::path> results;
  for (const fs::path& file : files) {
    if (file.string().ends_with(kOverlayEnding) && file.parent_path() / "" != root &&
        results.insert(file.parent_path()).second)
      warn(fmt::format("{}: holds predictions, and is left out", file.parent_path().string()));
  }
  std::erase_if(files, [&](const fs::path& file) { return results.contains(file.parent_path()); });
  return files;
}

// A file with fewer or more points is found out by their count.
void check_same_point_names(std::span<const AnnotationFile> files) {
  std::map<size_t, const AnnotationFile*> first_with;
  for (const AnnotationFile& file : files) {
    const std::vector<std::string>& names = file.contents.point_names;
    const AnnotationFile& first = *first_with.emplace(names.size(), &file).first->second;
    const auto [own, other] = std::ranges::mismatch(names, first.contents.point_names);
    if (own == names.end()) continue;
    refuse(R"({}: has a part named "{:.40}" where {} has "{:.40}". Name the parts alike in both)",
           file.path.string(), *own, first.path.string(), *other);
  }
}

// Warns of files that look like annotations but were not read: those with the same extension as an
// annotation file, and either its folder or the name of a split.
void warn_of_unread_files(const Annotations& annotations) {
  std::set<fs::path> read;
  std::set<std::pair<fs::path, fs::path>> kinds;
  for (const AnnotationFile& file : annotations.files) {
    read.insert(file.path);
    kinds.emplace(file.path.parent_path(), file.path.extension());
  }
  std::vector<std::string> unread;
  for (const fs::path& file : annotations.all_files) {
    const bool alike = kinds.contains({file.parent_path(), file.extension()}) ||
                       (file.extension() == annotations.files[0].path.extension() &&
                        part_of(file.lexically_relative(annotations.root)) != Part::unspecified);
    if (alike && !read.contains(file) && !lowercase(file.filename()).starts_with("readme"))
      unread.push_back(file);
  }
  if (!unread.empty())
    warn(fmt::format("these files are left out, since they hold no landmarks as {}: {}",
                     name_of(annotations.format), short_list(unread)));
}

}  // namespace

Annotations::Annotations(const fs::path& data, const ReadOptions& options) {
  if (!fs::exists(data)) refuse("{}: does not exist. Check the path", data.string());
  const bool is_folder = fs::is_directory(data);
  root = (is_folder ? data : (data.has_parent_path() ? data.parent_path() : ".")) / "";
  if (is_folder) all_files = without_predictions(files_under(root), root);

  std::map<FaceFormat, std::vector<fs::path>> by_format;
  for (const fs::path& path : is_folder ? all_files : std::vector{root / data.filename()}) {
    if (const std::optional<FaceFormat> found = face_format(path))
      by_format[*found].push_back(path);
  }
  // Parse an unrecognised .tsv file anyway, so that the errors say what is wrong with each line.
  if (by_format.empty() && !is_folder && lowercase(data.extension()) == ".tsv")
    by_format[FaceFormat::tsv] = {data};
  for (const auto& [candidate, paths] : by_format) {
    std::vector<AnnotationFile> read;
    Progress progress("annotation file", std::ssize(paths));
    for (const fs::path& path : paths) {
      read.push_back(
          {path, path.lexically_relative(root), read_faces(path, candidate, options.pts_origin)});
      progress.advance();
    }
    const bool landmarks = std::ranges::any_of(read, has_landmarks);
    std::erase_if(read, [&](auto& file) {
      return landmarks ? !has_landmarks(file) : file.contents.faces.empty();
    });
    if (!landmarks && (!files.empty() || read.empty())) continue;
    format = candidate;
    files = std::move(read);
    if (landmarks) break;
  }
  if (files.empty()) {
    refuse(
        "{}: holds no faces. Ingot reads .pts files, STAR's TSV, WFLW's lists, COCO keypoints and "
        "dlib's XML, but not COFW's .mat files: use the TSVs of STAR's authors",
        data.string());
  }
  check_same_point_names(files);
  warn_of_unread_files(*this);
  for (auto other = by_format.upper_bound(format); other != by_format.end(); ++other) {
    warn(
        fmt::format("{} has {}, which are read, and so {} is not. To read that, give a folder with "
                    "no other kind",
                    data.string(), name_of(format), other->second[0].string()));
  }
}

FaceRecord on_photograph(FaceRecord face, const Photograph& photo, const ReadOptions& options,
                         const Scheme& scheme) {
  if (options.stored_frame) face = made_upright(std::move(face), photo, scheme);
  const std::array size{photo.picture.width, photo.picture.height};
  const std::string cure =
      photo.orientation == 1
          ? "Check that it is the right image, and was not resized"
          : fmt::format("The image has an EXIF orientation, so try --set data.frame={}",
                        options.stored_frame ? "upright" : "stored");
  if (face.image_size && *face.image_size != size)
    refuse("{}: is for an image of {}, and this one has {}. {}", face.place,
           fmt::join(*face.image_size, "x"), fmt::join(size, "x"), cure);
  const Square square = face.points.empty() ? face.detected.value() : square_around(face.points);
  if (lies_outside(square, photo.picture))
    refuse("{}: lies outside its image of {}. {}", face.place, fmt::join(size, "x"), cure);
  return face;
}

}  // namespace ingot::star
