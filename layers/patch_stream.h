// Patches of volumes that are too many for the device. The host draws each as the device would, and
// sends only the voxels that it will read.
#pragma once

#include "layers/patch_store.h"
#include "layers/read_ahead.h"

namespace ingot {

class PatchStream {
 public:
  // Any thread may call it, with an index below the count of volumes.
  using Opener = std::function<TrainingVolume(int index)>;

  PatchStream(Device& device, int channels, int volumes, Opener open,
              const kernels::PatchParams& params);

  // As PatchStore::cut, for the step that was last brought.
  Batch cut(Graph& graph, const std::vector<int16_t>& opposite) const;
  void bring(int64_t step);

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
