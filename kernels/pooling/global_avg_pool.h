// The mean over each sample's voxels, and its gradient.
#pragma once

#include "kernels/core/skeletons.h"

namespace ingot::kernels {

struct GlobalAvgPool {
  static constexpr std::string_view name = "global_avg_pool";
  DType dtype;
  bool is_gradient;  // writes `means` / voxels to every voxel of `all`
  Extent extent;
  Rows all, means;
};

template <class T>
struct GlobalAvgPoolWorker {
  static constexpr int kSums = 1;
  Column<T> all;

  HOST_DEVICE GlobalAvgPoolWorker(const GlobalAvgPool& k, int /*sample*/, int channel)
      : all(k.all, channel) {}
  HOST_DEVICE Pack<T> load(int64_t row) const { return all.load(row); }
  HOST_DEVICE Terms<1> terms(const Pack<T>& in) const { return {{in.widen()}}; }
  HOST_DEVICE static void finish(const GlobalAvgPool& k, int sample, int channel,
                                 const Totals<1>& totals) {
    *Column<T>(k.means, channel).at(sample) = T(float(totals[0] / double(k.extent.voxels)));
  }
};

template <class T>
struct GlobalAvgPoolGradWorker {
  Column<T> all;
  Float8 share;

  HOST_DEVICE GlobalAvgPoolGradWorker(const GlobalAvgPool& k, int sample, int channel)
      : all(k.all, channel),
        share(Column<T>(k.means, channel).load(sample).widen() / float(k.extent.voxels)) {}
  HOST_DEVICE Float8 load(int64_t /*row*/) const { return share; }
  HOST_DEVICE void store(int64_t row, const Float8& values) const { all.store(row, values); }
};

template <class T>
void run(auto& on, const GlobalAvgPool& k) {
  if (k.is_gradient) return map_channels<GlobalAvgPoolGradWorker<T>>(on, k, k.extent);
  reduce_channels<GlobalAvgPoolWorker<T>>(on, k, k.extent);
}

}  // namespace ingot::kernels
