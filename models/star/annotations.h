// Finds the annotations in a folder, and the photograph that each face is in.
#pragma once

#include <map>
#include <set>

#include "io/annotations/faces/annotations.h"
#include "io/config/settings.h"
#include "io/image/photograph.h"
#include "models/star/config.h"
#include "models/star/network.h"

namespace ingot::star {

// Finds the annotations in a folder, and the photograph of each face.
struct AnnotationFile {
  fs::path path;
  fs::path relative;  // to the data's folder
  FaceFile contents;
};

// The files of one format: the most preferred that has landmarks or, failing that, boxes.
struct Annotations {
  Annotations(const fs::path& data, const ReadOptions& rules);

  fs::path root;                    // the data's folder, which ends in a separator
  std::vector<fs::path> all_files;  // under it; empty if the data is one file
  FaceFormat format = FaceFormat::pts;
  std::vector<AnnotationFile> files;
};

// The face in the frame of the upright picture. Refuses one that does not belong to it.
FaceRecord on_photograph(FaceRecord face, const Photograph& photo, const ReadOptions& rules,
                         const Scheme& scheme);

// What the names of a file and its folders say that it is for.
enum class Part : uint8_t { unsaid, training, validation, test };

Part part_of(const fs::path& relative);

class PhotoFinder {
 public:
  // Of the files, whose paths start with `root`, it keeps the photographs that Ingot did not draw.
  PhotoFinder(fs::path root, const std::vector<fs::path>& files);

  // The photograph whose path ends as `written` does, or the reverse, in any letter case. Each
  // gives an empty path if there is none, and refuses if there are several.
  fs::path find(const std::string& written, const fs::path& annotation) const;
  fs::path find_for_pts(const fs::path& pts) const;

  const fs::path& root() const { return root_; }
  size_t size() const { return photos_.size() / 2; }

 private:
  struct Photo {
    fs::path file;
    std::string folded;  // its path from the root
  };

  std::vector<const Photo*> with_key(const std::string& key) const;
  fs::path nearest_with_photos(fs::path folder) const;
  fs::path only(std::vector<fs::path> found, const fs::path& annotation) const;

  fs::path root_;
  std::multimap<std::string, Photo>
      photos_;  // by stem, and again by folder and stem, in lower case
  std::set<fs::path> folders_;
  std::set<fs::path> above_folders_;
};

// The places where a data set's photographs are looked for, in their order.
class PhotoSources {
 public:
  PhotoSources(const Annotations& annotations, fs::path other_folder)
      : annotations_(annotations), other_folder_(std::move(other_folder)) {}

  // Beside its annotation, else under the data's folder, else under the other one. Refuses a
  // photograph that is missing, or that stands in for a missing one.
  fs::path of(const FaceRecord& face, const fs::path& annotation);

  size_t own_count() { return own().size(); }
  void warn_of_doubts() const;

 private:
  // Each lists its tree when it is first needed.
  const PhotoFinder& own();
  const PhotoFinder& other();

  fs::path search(const FaceRecord& face, const fs::path& annotation);
  void check_sole_claim(const fs::path& photo, const std::string& written);

  const Annotations& annotations_;
  fs::path other_folder_;
  std::optional<PhotoFinder> own_, other_;
  std::map<fs::path, std::string> written_as_;
  std::vector<std::string> borrowers_;
  bool passed_over_other_ = false;
};

}  // namespace ingot::star
