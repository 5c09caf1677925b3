// Synthetic scans, for the demo and the tests: an organ with a lesion in it, in a noisy body.
#pragma once

#include "io/volume/volume.h"

namespace ingot {

struct Phantom {
  VolumeHeader header;
  std::vector<float> image;
  std::vector<uint16_t> labels;  // 0 background, 1 organ, 2 lesion
};

// Returns a scan of about `size` voxels along each axis. Each index gives a different one.
Phantom make_phantom(int index, int size);

// Writes a data set in nnU-Net's layout, with two more scans in imagesTs.
void write_phantom_dataset(const fs::path& folder, int cases, int size);

}  // namespace ingot
