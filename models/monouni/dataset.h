// A data set's frames, read once to check them. Their pixels are not kept.
#pragma once

#include "io/image/photograph.h"
#include "models/monouni/description.h"
#include "models/monouni/frame_files.h"

namespace ingot::monouni {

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

// The setting data.frame.
bool takes_stored_pixels(const Settings& settings);
void warn_of_turned(const std::vector<std::string>& frames);

// The frames in order, each decoded while the earlier ones are used.
void for_each_picture(std::span<const Frame> frames, const char* activity,
                      const std::function<void(size_t index, const Picture&)>& use);

// Frames that are scored have other labels in Rope3D, and need no depth map.
enum class Purpose : uint8_t { training, scoring_all, scoring_held_out };

struct Dataset {
  Dataset(const fs::path& data, const Settings& settings, const Classes& classes, Purpose purpose);

  fs::path root;
  FolderLayout layout;
  std::vector<Frame> trained, scored;
  std::vector<std::string> problems;
  HeldOut held_out;
  std::string digest;
};

}  // namespace ingot::monouni
