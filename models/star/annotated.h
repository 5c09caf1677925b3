// Finds the annotations in a folder, and the photograph of each face.
#pragma once

#include "io/annotations/faces/annotations.h"
#include "io/config/settings.h"
#include "io/image/photograph.h"
#include "models/star/photo_finder.h"
#include "models/star/scheme.h"

namespace ingot::star {

struct ReadOptions {
  explicit ReadOptions(const Settings& settings);

  fs::path images;  // a folder of photographs, for those that the data's own lacks
  int pts_origin;
  bool stored_frame;  // annotations are of the pixels as stored, and not as EXIF turns them
  bool skip_incomplete;
};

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

}  // namespace ingot::star
