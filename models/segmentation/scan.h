// A scan in memory, and its way to the grid that the networks read and back.
#pragma once

#include "io/config/settings.h"
#include "io/volume/volume.h"

namespace ingot::segmentation {

struct ReadOptions {
  int channels;
  bool ignore_header_mismatch = false;
  bool resample_sheared = false;
  std::string orientation = {};  // that each scan is turned to; empty leaves it as it is stored
  std::optional<Vector3> usual_spacing = {};  // in that orientation: see check_spacing
  std::optional<int> lone_channel = {};       // a case may have this one alone
  std::string channel_name = {};              // a file alone may not be named as another modality
  bool accepts_blank = false;
};

// The one that a model `recorded`, or else the setting data.orientation, or else empty.
std::string orientation_of(const Setting& setting, const std::string& recorded);

constexpr const char* kTakenAsStored =
    "the model records no orientation, so scans are taken as they are stored. If you know that of "
    "its training data, give it as in --set data.orientation=LPS";

// Refuses a spacing that is so far from the usual one, along any axis, that its unit must be wrong.
constexpr double kMaxSpacingRatio = 30;
void check_spacing(const Vector3& spacing, const Vector3& usual);

struct Case {
  VolumeHeader source;               // the first image file's
  Volume image;                      // on that grid, unless it was sheared or turned
  std::vector<int16_t> labels = {};  // on the image's grid; empty if the case has no label file
  std::vector<std::string> warnings = {};
};

// Turns and straightens it as the rules ask. Refuses a blank one, unless its labels are empty too.
// `subject` names it in messages.
Case conformed(Volume image, std::vector<int16_t> labels, const std::string& subject,
               const ReadOptions& rules);
// Exchanges and reverses the axes, which moves no voxel in the world.
void turn(Volume& image, const Geometry& turned);

bool was_straightened(const Case& scan);
// Puts a mask that was predicted for `scan.image` on the grid of its source.
std::vector<uint16_t> on_source_grid(std::vector<uint16_t> mask, const Case& scan);

// The most cases that are worked on at once.
int case_threads();

}  // namespace ingot::segmentation
