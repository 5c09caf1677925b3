// Reads a case's files, and checks that they make sense together.
#pragma once

#include "io/settings.h"
#include "io/volume.h"
#include "models/budget.h"
#include "models/segmentation/dataset.h"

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
  // Whether it is one file, with no channel's number or with that one's.
  bool may_be_lone_channel(const CaseFiles& files) const;
};

struct Case {
  VolumeHeader source;               // the first image file's
  Volume image;                      // on that grid, unless it was sheared or turned
  std::vector<int16_t> labels = {};  // on the image's grid; empty if the case has no label file
  std::vector<std::string> warnings = {};
};

// Refuses with every fault in the case's files, one on each line.
Case read_case(const CaseFiles& files, const ReadingRules& rules, const LabelScheme& scheme);

// A label file's, or a mask's.
std::vector<int16_t> labels_of(const Volume& mask, const fs::path& path, const LabelScheme& scheme);

std::string orientation_warning(const std::string& subject, const std::string& found,
                                const std::string& usual);

// The most cases that are worked on at once.
int case_threads();
// About the most memory that reading and resampling a case takes, by the larger of its two grids.
size_t case_bytes(int channels, int64_t voxels);
// That of the largest case, by the headers, as it is or at that spacing. Those that cannot be read
// do not count.
size_t largest_case_bytes(std::span<const CaseFiles> cases, std::optional<double> spacing = {});
// How many cases of that size fit the budget together.
int case_threads(size_t bytes, const HostBudget& budget);

bool was_straightened(const Case& scan);
// Puts a mask that was predicted for `scan.image` on the grid of its source.
std::vector<uint16_t> on_source_grid(std::vector<uint16_t> mask, const Case& scan);

}  // namespace ingot::segmentation
