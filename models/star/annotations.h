// Finds the annotations in a folder, and the photograph that each face is in.
#pragma once

#include <map>
#include <set>

#include "io/annotations/faces/annotations.h"
#include "io/image/photograph.h"
#include "models/star/config.h"

namespace ingot::star {

struct AnnotationFile {
  fs::path path;
  fs::path relative;  // to the data's folder
  FaceFile contents;
};

// The annotation files under the data path, all of one format: the most preferred format that has
// landmarks or, failing that, boxes.
struct Annotations {
  Annotations(const fs::path& data, const ReadOptions& options);

  fs::path root;                    // the data's folder, which ends in a separator
  std::vector<fs::path> all_files;  // everything under `root`; empty if the data is one file
  FaceFormat format = FaceFormat::pts;
  std::vector<AnnotationFile> files;
};

// Returns the face in the upright photograph's coordinates. Refuses a face that lies outside the
// photograph, or that was annotated on an image of another size.
FaceRecord on_photograph(FaceRecord face, const Photograph& photo, const ReadOptions& options,
                         const Scheme& scheme);

// The data split that the names of a file and its folders suggest.
enum class Part : uint8_t { unspecified, training, validation, test };

Part part_of(const fs::path& relative);

class PhotoFinder {
 public:
  // Indexes the photographs among `files`, which lie under `root`. Ingot's overlays are skipped.
  PhotoFinder(fs::path root, const std::vector<fs::path>& files);

  // Both return an empty path if no photograph matches, and refuse if several do. `find` ignores
  // letter case, and matches where one of the two paths is a suffix of the other.
  fs::path find(const std::string& written, const fs::path& annotation) const;
  fs::path find_for_pts(const fs::path& pts) const;

  size_t size() const { return photos_.size() / 2; }

 private:
  struct Photo {
    fs::path file;
    std::string folded;  // its path from the root, in lower case
  };

  std::vector<const Photo*> with_key(const std::string& key) const;
  fs::path nearest_with_photos(fs::path folder) const;
  fs::path only(std::vector<fs::path> found, const fs::path& annotation) const;

  fs::path root_;
  // Each photograph has two lower-case keys: its stem, and its path without the extension.
  std::multimap<std::string, Photo> photos_;
  std::set<fs::path> folders_;        // that directly hold photographs
  std::set<fs::path> above_folders_;  // those folders and all their ancestors
};

// Finds the photograph of each annotated face in a data set.
class PhotoSources {
 public:
  PhotoSources(const Annotations& annotations, fs::path other_folder)
      : annotations_(annotations), other_folder_(std::move(other_folder)) {}

  // Looks beside the annotation, then under the data's folder, then under `other_folder`. Refuses
  // if the photograph is missing, or if two different annotated paths lead to it.
  fs::path of(const FaceRecord& face, const fs::path& annotation);

  size_t own_count() { return own().size(); }
  void warn_of_ambiguities() const;

 private:
  // These index their folder on first use.
  const PhotoFinder& own();
  const PhotoFinder& other();

  fs::path search(const FaceRecord& face, const fs::path& annotation);
  void check_sole_claim(const fs::path& photo, const std::string& written);

  const Annotations& annotations_;
  fs::path other_folder_;
  std::optional<PhotoFinder> own_, other_;
  std::map<fs::path, std::string> written_as_;  // the first annotated path that led to each photo
  std::vector<std::string> borrowers_;  // .pts files that use another .pts file's photograph
  bool passed_over_other_ = false;      // a photograph came from the data's folder, not data.images
};

}  // namespace ingot::star
