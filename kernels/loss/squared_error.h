#pragma once

#include "kernels/core/skeletons.h"

namespace ingot::kernels {

// loss = scale * sum((x - target)^2). Given `dx`, it runs backward, and reads dy from `loss`.
struct SquaredError {
  static constexpr std::string_view name = "squared_error";
  DType dtype;
  int64_t packs;
  float scale;
  float* loss;
  const void* x;
  const float* target;
  void* dx = nullptr;
};

template <class T>
struct SquaredErrorWorker : WorkerBase<SquaredError> {
  using WorkerBase::WorkerBase;
  using Sum = DoubleSum;

  HOST_DEVICE Float8 errors(int64_t pack) const {
    return load8(static_cast<const T*>(k.x) + pack * kChannelPack) -
           load8(k.target + pack * kChannelPack);
  }
  HOST_DEVICE Sum operator()(int64_t pack) const {
    const Float8 own = errors(pack);
    float squares = 0;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) squares += own[i] * own[i];
    return {squares};
  }
  HOST_DEVICE void finish(const Sum& total) const {
    store8(k.loss, Float8{float(total.value * k.scale)});
  }
};

template <class T>
struct SquaredErrorGradWorker : SquaredErrorWorker<T> {
  using SquaredErrorWorker<T>::SquaredErrorWorker;

  HOST_DEVICE void operator()(int64_t pack) const {
    const SquaredError& kernel = this->k;
    store8(static_cast<T*>(kernel.dx) + pack * kChannelPack,
           this->errors(pack) * (2 * kernel.scale * *kernel.loss));
  }
};

template <class T>
void run(auto& on, const SquaredError& k) {
  if (k.dx) return map_planes<SquaredErrorGradWorker<T>>(on, k, 1, k.packs);
  reduce_planes<SquaredErrorWorker<T>>(on, k, 1, k.packs);
}

}  // namespace ingot::kernels
