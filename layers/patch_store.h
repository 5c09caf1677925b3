// Labelled volumes that lie on the device, for patches to be cut from.
#pragma once

#include "engine/graph.h"
#include "kernels/augment/patches.h"

namespace ingot {

// A view of a preprocessed case.
struct TrainingVolume {
  Index3 size;
  std::span<const float> image;  // [channels, d, h, w]
  std::span<const int16_t> labels;
  int lateral_axis = 2;
  // Lists of voxels, one after another: first some that are not ignored, which is empty unless any
  // are, and then some of each class that it contains.
  std::span<const int32_t> locations = {};
  std::span<const int32_t> list_ends = {};
  std::shared_ptr<const void> owner = {};

  // Appends its classes' lists, for locations that will lie from `first_location` on.
  kernels::StoredCase describe(int64_t first_location,
                               std::vector<kernels::LocationList>& lists) const;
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
  int add(const TrainingVolume& added);

  // Float planes, and labels that may be kOutsideLabel, from the volumes with these indices.
  // `opposite` gives each label's partner when left and right are mirrored.
  Batch cut(Value step, std::span<const int> pool, const kernels::PatchParams& params,
            const std::vector<int16_t>& opposite) const;

 private:
  int channels_;
  int64_t used_voxels_ = 0;
  Variable images_, labels_;
  std::vector<kernels::StoredCase> cases_;
  std::vector<kernels::LocationList> lists_;
  std::vector<int32_t> locations_;
};

}  // namespace ingot
