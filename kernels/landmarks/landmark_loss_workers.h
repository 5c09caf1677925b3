#pragma once

#include "kernels/landmarks/landmark_loss.h"

namespace ingot::kernels {

struct LandmarkLossWorker : WorkerBase<LandmarkLoss> {
  using WorkerBase::WorkerBase;
  using Sum = DoubleSum;

  HOST_DEVICE Sum operator()(int64_t item) const { return {k.term(item).loss}; }
  HOST_DEVICE void finish(const Sum& total) const {
    store8(k.result, Float8{float(total.value * k.scale)});
  }
};

struct LandmarkLossGradWorker : WorkerBase<LandmarkLoss> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t item) const {
    const LandmarkTerm term = k.term(item);
    UNROLL
    for (int64_t row = 0; row < MapMoment::kCount; ++row)
      k.result[k.first_moment(item) + row * k.channels()] =
          float(term.d_moment[row] * k.scale * *k.dy);
  }
};

template <class T>
void run(auto& on, const LandmarkLoss& k) {
  const int64_t items = int64_t{k.samples} * k.channels();
  if (k.dy) {
    map_planes<LandmarkLossGradWorker>(on, k, 1, items);
  } else {
    reduce_planes<LandmarkLossWorker>(on, k, 1, items);
  }
}

}  // namespace ingot::kernels
