// Where a data set keeps its frames: in Rope3D's layout, KITTI's or M-fast's.
#pragma once

#include "io/files.h"

namespace ingot::monouni {

enum class FolderLayout : uint8_t { kitti, mfast };

// Those that a frame lacks are empty.
struct FrameFiles {
  std::string name;
  bool held_out;
  fs::path image;
  fs::path training_labels, scored_labels;  // Rope3D limits the second to a region of interest
  fs::path calibration = {}, ground = {}, depths = {};
};

struct FrameListing {
  fs::path root;
  FolderLayout layout;
  std::vector<FrameFiles> frames = {};
  std::vector<std::string> problems = {};  // of the frames that are left out
};

// Looks in the folder `name` under `data`, if there is one. Refuses a folder in no known layout.
// Labelled frames that ImageSets does not name are left out, unless `every_label` is wanted.
FrameListing list_frames(const fs::path& data, const std::string& name, bool every_label);

// KITTI's folder of images in `folder`, or under its `training`. Empty if there is none.
fs::path image_folder_in(const fs::path& folder);
// The folder of images that this one is in: the nearest image_2 above it, or else its own.
fs::path image_folder_of(const fs::path& image);
// Where M-fast's layout would have this image's label. Empty if the image is not in that layout.
fs::path mfast_label_of(const fs::path& image);

}  // namespace ingot::monouni
