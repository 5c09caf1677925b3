// A mask or a label as an editor or another program saved it: what its values mean, and where it
// lies.
#pragma once

#include "models/segmentation/labels.h"
#include "models/segmentation/scan.h"

namespace ingot::segmentation {

// Refuses a file that does not lie on the grid of `first`, beyond what `options` allows. Either of
// a NIfTI file's two transforms counts as its grid.
void check_same_grid(const VolumeHeader& first, const fs::path& first_path,
                     const VolumeHeader& other, const fs::path& other_path,
                     const ReadOptions& options);

class LabelFile {
 public:
  // Merges any layers. Refuses a value that the scheme does not declare, and segments that overlap
  // or whose names contradict it.
  LabelFile(fs::path path, Volume mask, const LabelScheme& scheme);
  LabelFile(const fs::path& path, const LabelScheme& scheme)
      : LabelFile(path, read_mask(path), scheme) {}

  const VolumeHeader& header() const { return header_; }
  // Whether this is a segmentation of 3D Slicer's whose voxels coincide with those of `grid`,
  // continued without end. Slicer may crop one to its segments, and reorder its axes.
  bool is_cropped_from(const Geometry& grid) const;
  // Returns the labels on the grid of another file. Refuses what check_same_grid does, unless this
  // is cropped from that grid and holds no label outside it.
  std::vector<int16_t> on_grid(const VolumeHeader& grid, const fs::path& grid_path,
                               const ReadOptions& options) &&;

 private:
  fs::path path_;
  VolumeHeader header_;
  std::vector<int16_t> labels_;
};

// Returns the grid on which to compare two masks: the label's, or one that covers both if either
// was cropped.
VolumeHeader common_grid(const LabelFile& label, const LabelFile& mask);

}  // namespace ingot::segmentation
