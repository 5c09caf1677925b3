// A data set in the layout of Rope3D, KITTI or M-fast. Every frame is read once to check it, but
// its pixels are not kept.
#pragma once

#include <set>

#include "io/image/photograph.h"
#include "models/monouni/config.h"

namespace ingot::monouni {

// Rope3D uses KITTI's layout.
enum class FolderLayout : uint8_t { kitti, mfast };

// The path of a file that the frame lacks is empty.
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

// Lists the frames in the subfolder `name` of `data` if there is one, and otherwise in `data`.
// Refuses an unknown layout. Labelled frames that ImageSets omits are listed only with
// `every_label`.
FrameListing list_frames(const fs::path& data, const std::string& name, bool every_label);

// Returns KITTI's image_2 in `folder` or in its `training` subfolder, or an empty path.
fs::path image_folder_in(const fs::path& folder);
// Returns the nearest image_2 folder above the image, or else the image's own folder.
fs::path image_folder_of(const fs::path& image);
// Returns the path of the image's label in M-fast's layout, or an empty path in any other layout.
fs::path mfast_label_of(const fs::path& image);

struct Frame {
  FrameFiles files;
  bool as_stored;           // its EXIF orientation is ignored
  bool reoriented = false;  // its EXIF orientation was applied
  int width = 0, height = 0;
  Camera camera = {};
  bool has_ground = false;  // otherwise the camera is taken to be level
  std::string focal_as_written = {};
  std::vector<RoadObject> objects = {};
  std::vector<Rectangle> unlabelled = {};  // KITTI's DontCare
  uint64_t pixels_digest = 0;              // of the files
  uint64_t image_digest = 0;

  // The loader's sample is the pixels and then any depth map, each padded to 16 bytes.
  int64_t depths_offset() const { return round_up<int64_t>(int64_t{3} * width * height, 16); }
  int64_t bytes() const {
    return depths_offset() +
           (files.depths.empty() ? 0 : round_up<int64_t>(int64_t{2} * width * height, 16));
  }
  // Refuses files that have changed since they were checked.
  void read_into(std::span<std::byte> to) const;
  Picture picture() const;
};

std::vector<CaseId> ids_of(std::span<const Frame> frames);

// Calls `use` on each frame's picture in order, while other threads decode the next ones.
void for_each_picture(std::span<const Frame> frames, const char* activity,
                      const std::function<void(size_t index, const Picture&)>& use);

// The purpose decides which files are read: scored frames have their own labels in Rope3D, and need
// no depth map.
enum class Purpose : uint8_t { training, scoring_all, scoring_validation };

struct Dataset {
  Dataset(const fs::path& data, const Config& config, const Classes& classes, Purpose purpose);

  fs::path root;
  FolderLayout layout;
  std::vector<Frame> trained, scored;
  std::vector<std::string> problems;
  std::set<std::string> validation_names;  // as the data lists them, in lower case
  std::string digest;
};

// Whether the camera is pitched by more than a vehicle's suspension could explain.
bool is_tilted(const Camera& camera);

constexpr const char* kGroundCure = "For a level camera, the plane is \"0 -1 0 0\"";

// Returns a message for each camera whose frames need a ground plane and have none. They need one
// if their objects do not stand on a level road, or if the model was `trained_tilted`.
std::vector<std::string> ground_problems(std::span<const Frame> frames, bool trained_tilted);

}  // namespace ingot::monouni
