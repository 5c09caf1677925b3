// Labelled volumes that training patches are cropped from: on the device, or streamed from the
// host.
#pragma once

#include "engine/graph.h"
#include "engine/prefetcher.h"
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
  Batch crop(Value step, std::span<const int> pool, const kernels::PatchParams& params,
             const std::vector<int16_t>& opposite) const;

 private:
  int channels_;
  int64_t used_voxels_ = 0;
  Variable images_, labels_;
  std::vector<kernels::StoredCase> cases_;
  std::vector<kernels::LocationList> lists_;
  std::vector<int32_t> locations_;
};

// Patches of volumes that are too many for the device. The host draws each as the device would, and
// sends only the voxels that it will read.
class PatchStream {
 public:
  // Any thread may call it, with an index below the count of volumes.
  using Opener = std::function<TrainingVolume(int index)>;

  PatchStream(Device& device, int channels, int volumes, Opener open,
              const kernels::PatchParams& params);

  // As PatchStore::crop, for the step that was last brought.
  Batch crop(Graph& graph, const std::vector<int16_t>& opposite) const;
  void load(int64_t step);

 private:
  static constexpr int kStepsAhead = 2;

  struct Staging {
    std::shared_ptr<std::byte> images, labels;
  };

  const Staging& staging_of(int64_t step) const { return staging_[step % (kStepsAhead + 1)]; }
  std::vector<kernels::Patch> gather(int64_t step) const;

  int channels_, volumes_;
  Opener open_;
  kernels::PatchParams params_;
  Variable patches_, images_, labels_;
  std::array<Staging, kStepsAhead + 1> staging_;
  Prefetcher<std::vector<kernels::Patch>> ahead_;
};

}  // namespace ingot
