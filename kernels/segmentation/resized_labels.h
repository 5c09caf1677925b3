// The arg-max of trilinearly resized logits, computed one slab of the result at a time. The resized
// logits, which would take gigabytes for a CT, are never stored.
#pragma once

#include <algorithm>

#include "kernels/core/interpolation.h"
#include "kernels/core/skeletons.h"

namespace ingot::kernels {

// The part of the result to compute. It is kept in device memory, so that one program serves every
// size.
struct Slab {
  Index3 size;  // of the whole result
  int first_voxel;
};

// A tie goes to the lowest class, and voxels past the end of the result get 0.
struct ResizedLabels {
  static constexpr std::string_view name = "resized_labels";
  DType dtype;
  Index3 size;  // of the logits
  int classes;
  int64_t count;
  uint8_t* labels;
  Rows logits;
  const Slab* slab;
};

template <class T>
struct ResizedLabelsWorker {
  const ResizedLabels& k;
  Slab slab;

  HOST_DEVICE ResizedLabelsWorker(const ResizedLabels& kernel, int /*plane*/)
      : k(kernel), slab(*k.slab) {}
  HOST_DEVICE int label_at(const Index3& at) const {
    Point3 point;
    UNROLL
    for (int a = 0; a < 3; ++a)
      point[a] =
          std::max((float(at[a]) + 0.5F) * (float(k.size[a]) / float(slab.size[a])) - 0.5F, 0.F);
    const Neighbours around(point);
    int best = 0;
    float largest = -INFINITY;
    for (int channel = 0; channel < k.classes; channel += kChannelPack) {
      const Column<T> logits(k.logits, channel);
      Float8 sums{};
      UNROLL
      for (int corner = 0; corner < Neighbours::kCount; ++corner) {
        Index3 source = around.at(corner);
        UNROLL
        for (int a = 0; a < 3; ++a) source[a] = std::min(source[a], k.size[a] - 1);
        sums = sums + logits.load(flatten(source, k.size)).widen() * around.weight(corner);
      }
      UNROLL
      for (int i = 0; i < kChannelPack; ++i) {
        if (channel + i < k.classes && sums[i] > largest) largest = sums[i], best = channel + i;
      }
    }
    return best;
  }
  HOST_DEVICE void operator()(int64_t i) const {
    const int64_t voxel = slab.first_voxel + i;
    k.labels[i] = uint8_t(voxel < volume(slab.size) ? label_at(unflatten(voxel, slab.size)) : 0);
  }
};

template <class T>
void run(auto& on, const ResizedLabels& k) {
  map_planes<ResizedLabelsWorker<T>>(on, k, 1, k.count);
}

}  // namespace ingot::kernels
