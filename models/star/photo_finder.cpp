#include <boost/algorithm/string.hpp>

#include "engine/error.h"
#include "io/console.h"
#include "io/text.h"
#include "models/star/annotations.h"

namespace ingot::star {
namespace {

Part part_in_word(std::string_view word) {
  constexpr std::array<std::pair<std::string_view, Part>, 13> kWords{
      {{"train", Part::training},
       {"training", Part::training},
       {"trainset", Part::training},
       {"val", Part::validation},
       {"valid", Part::validation},
       {"validation", Part::validation},
       {"valset", Part::validation},
       {"dev", Part::validation},
       {"eval", Part::test},
       {"evaluation", Part::test},
       {"test", Part::test},
       {"testing", Part::test},
       {"testset", Part::test}}};
  const auto* found = std::ranges::find(kWords, word, [](auto& entry) { return entry.first; });
  return found == kWords.end() ? Part::unspecified : found->second;
}

// A name that mentions two splits, such as WFLW's "train_test", belongs to neither.
Part part_in_name(const std::string& name) {
  std::string spaced;
  for (const char c : name) {
    if (!spaced.empty() && boost::is_lower()(spaced.back()) && boost::is_upper()(c)) spaced += ' ';
    spaced += c;
  }
  std::vector<std::string> words;
  boost::split(words, lowercase(spaced), !boost::is_alpha());
  Part said = Part::unspecified;
  for (const std::string& word : words) {
    const Part part = part_in_word(word);
    if (part == Part::unspecified) continue;
    if (said != Part::unspecified && said != part) return Part::unspecified;
    said = part;
  }
  return said;
}

std::string folded_path(const fs::path& path) { return lowercase(("/" / path).lexically_normal()); }

}  // namespace

Part part_of(const fs::path& relative) {
  Part deepest = Part::unspecified;
  bool tests_300w = false;
  for (const fs::path& name : relative) {
    const std::string folded = lowercase(name);
    // "ibug" names a test subset, but also the group that publishes all of 300-W, and AFW is
    // training data even under such a folder.
    if (folded == "afw") tests_300w = false;
    if (folded == "ibug" || folded == "01_indoor" || folded == "02_outdoor") tests_300w = true;
    if (const Part part = part_in_name(name); part != Part::unspecified)
      deepest = part, tests_300w = false;
  }
  return tests_300w ? Part::test : deepest;
}

PhotoFinder::PhotoFinder(fs::path root, const std::vector<fs::path>& files)
    : root_(std::move(root)) {
  for (const fs::path& file : files) {
    if (!is_photograph(file) || file.string().ends_with(kOverlayEnding)) continue;
    const Photo photo{file, folded_path(file.lexically_relative(root_))};
    photos_.emplace(lowercase(file.stem()), photo);
    photos_.emplace(lowercase(file.parent_path() / file.stem()), photo);
    folders_.insert(file.parent_path());
    for (fs::path above = file.parent_path(); above_folders_.insert(above).second;)
      above = above.parent_path();
  }
}

std::vector<const PhotoFinder::Photo*> PhotoFinder::with_key(const std::string& key) const {
  std::vector<const Photo*> found;
  for (auto [at, end] = photos_.equal_range(lowercase(key)); at != end; ++at)
    found.push_back(&at->second);
  return found;
}

// Returns the nearest of `folder` and its ancestors that has photographs under it, with a trailing
// separator. Returns an empty path if none is under the root.
fs::path PhotoFinder::nearest_with_photos(fs::path folder) const {
  for (; folder.string().starts_with(root_.string()) && folder.has_relative_path();
       folder = folder.parent_path()) {
    if (above_folders_.contains(folder)) return folder / "";
  }
  return {};
}

fs::path PhotoFinder::only(std::vector<fs::path> found, const fs::path& annotation) const {
  if (found.size() < 2) return found.empty() ? fs::path() : found[0];
  const std::vector<std::string> names(found.begin(), found.end());
  const Part wanted = part_of(annotation.filename());
  std::erase_if(found, [&](const fs::path& photo) {
    return part_of(photo.parent_path().lexically_relative(root_)) != wanted;
  });
  if (wanted != Part::unspecified && found.size() == 1) return found[0];
  refuse("its image may be any of {}. Keep one, or name its folder", short_list(names));
}

fs::path PhotoFinder::find(const std::string& written, const fs::path& annotation) const {
  const std::string wanted = folded_path(written);

  // Matches are keyed by the length of the written path that is left unmatched. The smallest wins.
  std::multimap<size_t, fs::path> matches;
  for (const Photo* photo : with_key(fs::path(written).stem())) {
    const std::string& here = photo->folded;
    if (here.ends_with(wanted) || wanted.ends_with(here))
      matches.emplace(wanted.size() - std::min(here.size(), wanted.size()), photo->file);
  }
  std::vector<fs::path> found;
  for (const auto& [unmatched, photo] : matches) {
    if (unmatched == matches.begin()->first) found.push_back(photo);
  }
  return only(std::move(found), annotation);
}

fs::path PhotoFinder::find_for_pts(const fs::path& pts) const {
  const fs::path folder = pts.parent_path();
  const std::string stem = is_photograph(pts.stem()) ? pts.stem().stem() : pts.stem();
  // The faces of one photograph are often numbered, as in "party_2.pts".
  const size_t mark = stem.rfind('_');
  const bool numbered =
      mark != std::string::npos && stem.size() - mark <= 3 && parse_integer(stem.substr(mark + 1));
  for (const std::string& name : {stem, numbered ? stem.substr(0, mark) : stem}) {
    // A .pts file in a folder of photographs belongs to one in that folder. Otherwise it belongs to
    // one of the same split under the nearest folder that has any, because each video of a data set
    // may number its frames from 1.
    const bool among = folders_.contains(folder);
    const std::string nearest = nearest_with_photos(folder);
    std::vector<fs::path> found;
    for (const Photo* photo : with_key(among ? (folder / name).string() : name)) {
      if (photo->file.native().starts_with(nearest)) found.push_back(photo->file);
    }
    const Part part = part_of(folder.lexically_relative(root_));
    std::erase_if(found, [&](const fs::path& photo) {
      const Part other = part_of(photo.parent_path().lexically_relative(root_));
      return other != part && other != Part::unspecified && part != Part::unspecified;
    });
    if (!found.empty()) return only(std::move(found), {});
  }
  return {};
}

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

// Refuses if two different annotated paths lead to one photograph. The same path may be written
// from different folders, but train/0.jpg is not test/0.jpg.
void PhotoSources::check_sole_claim(const fs::path& photo, const std::string& written) {
  const std::string& first = written_as_.emplace(photo, written).first->second;
  const std::string own = folded_path(written);
  const std::string other = folded_path(first);
  if (own.ends_with(other) || other.ends_with(own)) return;
  const std::string name = folded_path(photo.parent_path().filename() / photo.filename());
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

void PhotoSources::warn_of_ambiguities() const {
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
