// Reads a case's files, and checks that they make sense together.
#pragma once

#include "io/settings.h"
#include "io/volume.h"
#include "models/segmentation/dataset.h"

namespace ingot::segmentation {

struct ReadingRules {
  int channels;
  bool ignore_header_mismatch = false;
  bool resample_sheared = false;
  std::string orientation = {};          // a case with another gets a warning
  std::optional<int> lone_channel = {};  // a case may have this one alone

  static ReadingRules from(const Settings& settings, int channels,
                           const std::string& orientation = {});
  // Whether it is one file, with no channel's number or with that one's.
  bool may_be_lone_channel(const CaseFiles& files) const;
};

struct Case {
  VolumeHeader source;               // the first image file's
  Volume image;                      // on that grid, unless it was sheared
  std::vector<int16_t> labels = {};  // on the image's grid; empty if the case has no label file
  std::vector<std::string> warnings = {};
};

// Refuses with every fault in the case's files, one on each line.
Case read_case(const CaseFiles& files, const ReadingRules& rules, const LabelScheme& scheme);

std::string orientation_warning(const std::string& subject, const std::string& found,
                                const std::string& usual);

// How many cases are read or preprocessed at once. Each holds a few copies of its volume.
int case_threads();

bool was_straightened(const Case& scan);
// Puts a mask that was predicted for `scan.image` on the grid of its source.
std::vector<uint16_t> on_source_grid(std::vector<uint16_t> mask, const Case& scan);

}  // namespace ingot::segmentation
