#include "models/star/photo_sources.h"

#include "engine/error.h"
#include "io/console.h"
#include "io/text.h"

namespace ingot::star {

const PhotoFinder& PhotoSources::own() {
  const auto& [root, files] = std::tie(annotations_.root, annotations_.all_files);
  if (!own_) own_.emplace(root, files.empty() ? files_under(root) : files);
  return *own_;
}

const PhotoFinder& PhotoSources::other() {
  const fs::path root = other_folder_ / "";
  if (!other_)
    other_.emplace(root,
                   fs::is_directory(other_folder_) ? files_under(root) : std::vector<fs::path>());
  return *other_;
}

fs::path PhotoSources::search(const FaceRecord& face, const fs::path& annotation) {
  std::error_code absent;
  const bool is_pts = face.image.empty();
  if (const fs::path beside = annotation.parent_path() / face.image;
      !is_pts && fs::is_regular_file(beside, absent))
    return beside;
  const auto in = [&](const PhotoFinder& finder) {
    return is_pts ? finder.find_for_pts(annotation) : finder.find(face.image, annotation);
  };
  fs::path found = in(own());
  if (found.empty()) return in(other());
  const std::string folder = fs::weakly_canonical(other_folder_, absent) / "";
  passed_over_other_ |=
      !other_folder_.empty() && !fs::weakly_canonical(found, absent).string().starts_with(folder);
  return found;
}

// Files may spell one path from different folders, but train/0.jpg is not test/0.jpg.
void PhotoSources::check_sole_claim(const fs::path& photo, const std::string& written) {
  const auto folded = [](const fs::path& path) {
    return lowercase(("/" / path).lexically_normal());
  };
  const std::string& first = written_as_.emplace(photo, written).first->second;
  const std::string own = folded(written);
  const std::string other = folded(first);
  if (own.ends_with(other) || other.ends_with(own)) return;
  const std::string name = folded(photo.parent_path().filename() / photo.filename());
  if (own.ends_with(name) && other.ends_with(name)) return;
  refuse("{} and {} would both be read from {}, so an image is missing. Add it in its folder",
         first, written, photo.string());
}

fs::path PhotoSources::of(const FaceRecord& face, const fs::path& annotation) {
  fs::path photo = search(face, annotation).lexically_normal();
  if (photo.empty() && face.image.empty()) {
    refuse(
        "its image is missing: no {}.jpg or .png lies beside it. Add that, convert any other "
        "format, or remove this file",
        annotation.stem().string());
  }
  if (photo.empty()) {
    refuse(
        "its image is missing: there is no JPEG or PNG {} under {}{}{}. Add it, or name the "
        "photographs' folder with --set data.images=DIR",
        face.image, annotations_.root.string(), other_folder_.empty() ? "" : " or ",
        other_folder_.string());
  }
  std::error_code absent;
  if (!face.image.empty()) {
    if (!fs::exists(annotation.parent_path() / face.image, absent))
      check_sole_claim(photo, face.image);
  } else if (const fs::path plain = annotation.parent_path() / (photo.stem() += ".pts");
             !same_name(plain.filename().string(), annotation.filename().string()) &&
             fs::exists(plain, absent)) {
    borrowers_.push_back(annotation);
  }
  return photo;
}

void PhotoSources::warn_of_doubts() const {
  if (passed_over_other_)
    warn(fmt::format("photographs are read from {}, which comes before data.images",
                     annotations_.root.string()));
  if (!borrowers_.empty())
    warn(
        fmt::format("these have no photograph of their own, and are read as further faces of one "
                    "that has its own .pts: {}",
                    short_list(borrowers_)));
}

}  // namespace ingot::star
