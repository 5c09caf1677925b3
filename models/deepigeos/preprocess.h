// From a case as it was read to one volume on the network's grid.
#pragma once

#include "io/annotations/clicks.h"
#include "models/deepigeos/grid.h"
#include "models/segmentation/scan.h"

namespace ingot::deepigeos {

// The image keeps the scan's intensities: it is normalised on the device, after augmentation.
struct Sample {
  Index3 size;
  std::vector<float> image;
  std::vector<int16_t> labels;  // 0 or 1; empty if the case has none
};

// Drops the scan's other channels, and merges its labels. Refuses an image that cannot be
// normalised.
void reduce_to_channel(segmentation::Case& scan, int channel);

Sample resampled(const segmentation::Case& reduced, const NetworkGrid& grid);
// The click's place in a stack of two volumes on the grid: the foreground's, and the background's.
// Nothing if the crop leaves it out, which for the foreground brings a warning.
std::optional<int64_t> place_of(const Click& click, const segmentation::Case& scan,
                                const NetworkGrid& grid);

struct CroppedSample {
  NetworkGrid grid;
  Sample sample;
};

// To the box around the image's positive voxels.
CroppedSample cropped(const Sample& whole, const NetworkGrid& grid);

}  // namespace ingot::deepigeos
