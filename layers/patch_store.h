// Labelled volumes that lie on the device, for patches to be cut from.
#pragma once

#include "engine/graph.h"
#include "kernels/patches.h"

namespace ingot {

struct TrainingVolume {
  HostTensor image;   // float [channels, d, h, w]
  HostTensor labels;  // int16 [d, h, w]
  int lateral_axis = 2;
  std::vector<std::vector<int32_t>> foreground = {};  // some voxels of each class that it contains
  std::vector<int32_t> labelled = {};                 // some that are not ignored, if any are
};

struct Batch {
  Value image;
  Value labels;
};

class PatchStore {
 public:
  // Volumes are uploaded one by one, so the host never holds them all.
  PatchStore(Device& device, int channels, int64_t total_voxels);
  static size_t bytes_for(int channels, int64_t total_voxels);

  // Gives its index.
  int add(const TrainingVolume& volume);

  // Float planes, and labels that may be kOutsideLabel, from the volumes with these indices.
  // `opposite` gives each label's partner when left and right are mirrored.
  Batch cut(Value step, std::span<const int> pool, const kernels::PatchRule& rule,
            const std::vector<int16_t>& opposite) const;

 private:
  kernels::LocationList append(const std::vector<int32_t>& voxels);

  int channels_;
  int64_t used_voxels_ = 0;
  Variable images_, labels_;
  std::vector<kernels::StoredCase> cases_;
  std::vector<kernels::LocationList> lists_;
  std::vector<int32_t> locations_;
};

}  // namespace ingot
