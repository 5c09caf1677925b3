// The sources of training patches: labelled volumes on the device, or streamed from the host.
#pragma once

#include "engine/graph.h"
#include "engine/prefetcher.h"
#include "kernels/augment/patches.h"

namespace ingot {

// A view of a preprocessed case.
struct TrainingVolume {
  Index3 size;
  std::span<const float> image;     // [channels, d, h, w]
  std::span<const int16_t> labels;  // [label channels, d, h, w]
  int lateral_axis = 2;
  // Concatenated lists of voxels to centre patches on. The first list has voxels that are not
  // ignored, and is empty unless the case has ignored ones. One list for each class in the case
  // follows.
  std::span<const int32_t> locations = {};
  std::span<const int32_t> list_ends = {};
  std::shared_ptr<const void> owner = {};

  // Returns the case as the sampling kernel sees it, and appends its class lists to `lists`. Its
  // locations will start at `first_location` in the kernel's table.
  kernels::StoredCase describe(int64_t first_location,
                               std::vector<kernels::LocationList>& lists) const;
};

struct Batch {
  Value image;
  Value labels;
  Value previous_stage = {};  // the second channel of labels, if the volumes have one
};

// What each voxel of a training volume holds.
struct VolumeChannels {
  int image;
  int labels = 1;  // a cascade has a second, with what its first stage predicted

  size_t bytes_for(int64_t voxels) const {
    return voxels * (image * sizeof(float) + labels * sizeof(int16_t));
  }
};

// Crops the patches that were drawn from volumes that lie one after another in `images` and
// `labels`. `opposite` gives each label's partner under left-right mirroring.
Batch crop_patches(Value patches, const Variable& images, const Variable& labels,
                   const kernels::PatchParams& params, const std::vector<int16_t>& opposite);

// Volumes that stay on the device, which also draws their patches.
class PatchStore {
 public:
  // Volumes are uploaded one by one, so the host never holds them all.
  PatchStore(Device& device, const VolumeChannels& channels, int64_t total_voxels);

  // Uploads a volume and returns its index.
  int add(const TrainingVolume& added);

  // Draws patches from the volumes in `pool`. Returns channels-first float images, and labels that
  // may be kOutsideLabel.
  Batch crop(Value step, std::span<const int> pool, const kernels::PatchParams& params,
             const std::vector<int16_t>& opposite) const;

 private:
  VolumeChannels channels_;
  int64_t used_voxels_ = 0;
  Variable images_, labels_;
  std::vector<kernels::StoredCase> cases_;
  std::vector<kernels::LocationList> lists_;
  std::vector<int32_t> locations_;
};

// Patches of volumes that do not fit on the device. The host draws each patch exactly as the device
// would, and uploads only the voxels that the patch reads.
class PatchStream {
 public:
  // Returns the volume with this index. Any thread may call it.
  using Opener = std::function<TrainingVolume(int index)>;

  PatchStream(Device& device, const VolumeChannels& channels, int volumes, Opener open,
              const kernels::PatchParams& params);

  // Returns the patches of the step that was last loaded, in the form that PatchStore::crop does.
  Batch crop(Graph& graph, const std::vector<int16_t>& opposite) const;
  void load(int64_t step);

 private:
  static constexpr int kStepsAhead = 2;

  struct Staging {
    std::shared_ptr<std::byte> images, labels;
  };

  const Staging& staging_of(int64_t step) const { return staging_[step % (kStepsAhead + 1)]; }
  std::vector<kernels::Patch> gather(int64_t step) const;

  VolumeChannels channels_;
  int volumes_;
  Opener open_;
  kernels::PatchParams params_;
  Variable patches_, images_, labels_;
  std::array<Staging, kStepsAhead + 1> staging_;
  Prefetcher<std::vector<kernels::Patch>> prefetcher_;
};

}  // namespace ingot
