// A scan in memory: reorienting and de-shearing it for a network, and undoing that for its mask.
#pragma once

#include <algorithm>
#include <numeric>

#include "io/config/settings.h"
#include "io/volume/volume.h"

namespace ingot::segmentation {

struct ReadOptions {
  int channels;
  bool ignore_header_mismatch = false;
  bool resample_sheared = false;
  std::string orientation = {};                  // to reorient scans to; empty keeps the stored one
  std::optional<Vector3> expected_spacing = {};  // after reorienting; see check_spacing
  std::optional<int> lone_channel = {};          // a channel that may come without the others
  std::string channel_name = {};                 // a single file must not name another modality
  bool accepts_blank = false;
  bool needs_spacing = true;  // and so refuses a picture that has none
};

// Returns the orientation that a model stores, or else the setting data.orientation, or else "".
// Refuses a setting that contradicts the model.
std::string orientation_of(const Setting& setting, const std::string& stored_orientation);

constexpr const char* kTakenAsStored =
    "the model records no orientation, so scans are taken as they are stored. If you know that of "
    "its training data, give it as in --set data.orientation=LPS";

constexpr double kMaxSpacingRatio = 30;
// Refuses a spacing that is over kMaxSpacingRatio times from the expected one along any axis, since
// its unit must be wrong.
void check_spacing(const Vector3& spacing, const Vector3& expected);

struct Case {
  VolumeHeader source;               // the first image file's
  Volume image;                      // on the source's grid, unless de-sheared or reoriented
  std::vector<int16_t> labels = {};  // on the image's grid; empty if the case has no label file
  std::vector<std::string> warnings = {};
  std::vector<int16_t> sheared_labels = {};  // on the source's grid, if the scan was de-sheared
  std::vector<uint64_t> digests = {};  // each channel's image_digest, if the case has a label file

  // Does not depend on the order of the channels.
  uint64_t digest() const { return std::reduce(digests.begin(), digests.end()); }
};

// Refuses a picture that lacks the spacing that the model needs. Returns any warnings.
std::vector<std::string> check_header(const VolumeHeader& header, const std::string& subject,
                                      const ReadOptions& options);
// Reorients and de-shears a scan as `options` asks. Refuses a constant image, unless its labels are
// all background. `subject` names the scan in messages.
Case conformed(Volume image, std::vector<int16_t> labels, const std::string& subject,
               const ReadOptions& options);
// Conforms a scan that a program passed to the library, and prints its warnings.
Case case_in_memory(Volume image, const ReadOptions& options);
// Permutes and flips the image's axes to match `target`. No voxel changes its world position.
void reorient(Volume& image, const Geometry& target);

bool is_constant(auto&& values) {
  return std::ranges::adjacent_find(values, std::not_equal_to<>()) == values.end();
}

// Whether `conformed` resampled the scan to remove a shear.
bool was_straightened(const Case& scan);
// Puts a mask that was predicted for `scan.image` on the grid of its source.
std::vector<uint16_t> on_source_grid(std::vector<uint16_t> mask, const Case& scan);

// Returns the labels as their file holds them.
std::vector<int16_t> source_labels(const Case& scan);
// Makes one class of all the foreground.
void binarise_labels(Case& scan);

// The maximum number of cases that are prepared at once.
int case_threads();

}  // namespace ingot::segmentation
