// A data set's frames in Rope3D's layout, KITTI's or M-fast's, read once to check them. Their
// pixels are not kept.
#pragma once

#include "io/files.h"
#include "io/image/photograph.h"
#include "models/monouni/config.h"
#include "models/monouni/network.h"

namespace ingot::monouni {

// Where a data set keeps its frames: in Rope3D's layout, KITTI's or M-fast's.
enum class FolderLayout : uint8_t { kitti, mfast };

// Those that a frame lacks are empty.
struct FrameFiles {
  std::string name;
  bool validation;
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

// A data set's frames, read once to check them. Their pixels are not kept.
struct Frame {
  FrameFiles files;
  bool as_stored;       // its pixels, whatever their EXIF orientation
  bool turned = false;  // by that
  int width = 0, height = 0;
  Camera camera = {};
  bool has_ground = false;  // otherwise the camera is taken to be level
  std::string focal_as_written = {};
  std::vector<RoadObject> objects = {};
  std::vector<Rectangle> unlabelled = {};  // KITTI's DontCare
  uint64_t pixels_digest = 0;

  // Its pixels, and then any depth map, each at a multiple of 16.
  int64_t depths_offset() const { return round_up<int64_t>(int64_t{3} * width * height, 16); }
  int64_t bytes() const {
    return depths_offset() +
           (files.depths.empty() ? 0 : round_up<int64_t>(int64_t{2} * width * height, 16));
  }
  // Refuses files that have changed since they were checked.
  void read_into(std::span<std::byte> to) const;
  Picture picture() const;
};

void warn_of_turned(const std::vector<std::string>& frames);

// The frames in order, each decoded while the earlier ones are used.
void for_each_picture(std::span<const Frame> frames, const char* activity,
                      const std::function<void(size_t index, const Picture&)>& use);

// Frames that are scored have other labels in Rope3D, and need no depth map.
enum class Purpose : uint8_t { training, scoring_all, scoring_validation };

struct Dataset {
  Dataset(const fs::path& data, const Config& config, const Classes& classes, Purpose purpose);

  fs::path root;
  FolderLayout layout;
  std::vector<Frame> trained, scored;
  std::vector<std::string> problems;
  ValidationFrames validation;
  std::string digest;
};

// Whether it is pitched by more than a vehicle's camera pitches on its springs.
bool is_tilted(const Camera& camera);

constexpr const char* kGroundCure = "For a level camera, the plane is \"0 -1 0 0\"";

// A message for each camera whose frames need a ground plane and have none. They need one if their
// objects do not stand on a level road, or if the model was `trained_tilted`.
std::vector<std::string> ground_problems(std::span<const Frame> frames, bool trained_tilted);

}  // namespace ingot::monouni
