// A scan in memory, and its way to the grid that the networks read and back.
#pragma once

#include "io/settings.h"
#include "io/volume.h"

namespace ingot::segmentation {

struct ReadingRules {
  int channels;
  bool ignore_header_mismatch = false;
  bool resample_sheared = false;
  std::string orientation = {};          // a case with another gets a warning,
  bool reorient = false;                 // or is turned to it
  std::optional<int> lone_channel = {};  // a case may have this one alone

  static ReadingRules from(const Settings& settings, int channels,
                           const std::string& orientation = {});
};

struct Case {
  VolumeHeader source;               // the first image file's
  Volume image;                      // on that grid, unless it was sheared or turned
  std::vector<int16_t> labels = {};  // on the image's grid; empty if the case has no label file
  std::vector<std::string> warnings = {};
};

// Turns and straightens it as the rules ask. `subject` names it in messages.
Case conformed(Volume image, std::vector<int16_t> labels, const std::string& subject,
               const ReadingRules& rules);
// Exchanges and reverses the axes, which moves no voxel in the world.
void turn(Volume& image, const Geometry& turned);

std::string orientation_warning(const std::string& subject, const std::string& found,
                                const std::string& usual);

bool was_straightened(const Case& scan);
// Puts a mask that was predicted for `scan.image` on the grid of its source.
std::vector<uint16_t> on_source_grid(std::vector<uint16_t> mask, const Case& scan);

// The most cases that are worked on at once.
int case_threads();

}  // namespace ingot::segmentation
