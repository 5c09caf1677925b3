// The Adaptive Wing loss (Wang et al., 2019), for targets from 0 to 1. It gives foreground pixels
// more weight. Targets are never negative, so a *marked* target stores the foreground flag in its
// sign bit, and no weight tensor is needed.
#pragma once

#include "kernels/elementwise/activations.h"
#include "kernels/landmarks/heat_maps.h"

namespace ingot::kernels {

// Marks a pixel as foreground if the largest target in its 3x3 neighbourhood is at least 0.2.
struct MarkForeground {
  static constexpr std::string_view name = "mark_foreground";
  DType dtype;  // of `marked`; the targets are float
  Extent extent;
  MapGrid grid;
  Rows marked;
  Rows targets;
};

template <class T>
struct MarkForegroundWorker {
  Column<T> marked;
  Column<float> targets;
  MapGrid grid;

  HOST_DEVICE MarkForegroundWorker(const MarkForeground& k, int /*sample*/, int channel)
      : marked(k.marked, channel), targets(k.targets, channel), grid(k.grid) {}
  HOST_DEVICE Float8 load(int64_t row) const {
    const int x = int(row) % grid.width;
    const int y = int(row) / grid.width % grid.height;
    Float8 own = targets.load(row).widen();
    Float8 largest = own;
    UNROLL
    for (int i = 0; i < 9; ++i) {
      if (!contains({1, grid.height, grid.width}, {0, y + i / 3 - 1, x + i % 3 - 1})) continue;
      const Float8 other = targets.load(row + ((i / 3 - 1) * grid.width + i % 3 - 1)).widen();
      largest = where_positive(other - largest, other, largest);
    }
    UNROLL
    for (int i = 0; i < kChannelPack; ++i)
      own[i] = copysignf(own[i], largest[i] >= 0.2F ? -1.F : 1.F);
    return own;
  }
  HOST_DEVICE void store(int64_t row, const Float8& values) const { marked.store(row, values); }
};

template <class T>
void run(auto& on, const MarkForeground& k) {
  map_channels<MarkForegroundWorker<T>>(on, k, k.extent);
}

// The loss of each element of a pack, which is logarithmic up to an error of kKnee and linear
// beyond it.
class WingTerms {
 public:
  HOST_DEVICE WingTerms(const Float8& predictions, const Float8& marked) {
    auto targets = same_bits<std::array<float, kChannelPack>>(marked);
    std::array<float, kChannelPack> weights{};
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) {
      weights[i] = kOmega * (same_bits<int32_t>(targets[i]) < 0 ? 11.F : 1.F);
      targets[i] = fabsf(targets[i]);
    }
    weight_ = same_bits<Float8>(weights);
    error_ = predictions - same_bits<Float8>(targets);
    distance_ = where_positive(error_, error_, error_ * -1);
    curved_ = where_positive(distance_ - kKnee, Float8{} + kKnee, distance_);
    const Float8 power = same_bits<Float8>(targets) * -1 + 2.1F;
    const Float8 lower_power =
        where_positive(curved_, exp_of_negative((power - 1) * log_of_positive(curved_)), curved_);
    powered_ = lower_power * curved_;
    steepness_ = power * lower_power / (powered_ + 1);
  }

  HOST_DEVICE Float8 loss() const {
    return weight_ * (log1p_of_small(powered_) + steepness_ * (distance_ - curved_));
  }
  HOST_DEVICE Float8 slope() const {
    return where_positive(error_, weight_, weight_ * -1) * steepness_;
  }

 private:
  static constexpr float kOmega = 14;
  static constexpr float kKnee = 0.5F;

  Float8 weight_, error_, distance_, curved_, powered_, steepness_;
};

// The loss summed over all elements, times `scale`. Both tensors are dense.
struct AdaptiveWing {
  static constexpr std::string_view name = "adaptive_wing";
  DType dtype;
  int64_t packs;
  float scale;
  const void* predictions;
  const void* marked;
  void* result;
};

template <class T>
struct AdaptiveWingWorker : WorkerBase<AdaptiveWing> {
  using WorkerBase::WorkerBase;
  using Sum = DoubleSum;

  HOST_DEVICE Sum operator()(int64_t pack) const {
    const Float8 predictions = load8(static_cast<const T*>(k.predictions) + pack * kChannelPack);
    const Float8 marked = load8(static_cast<const T*>(k.marked) + pack * kChannelPack);
    const Float8 losses = WingTerms(predictions, marked).loss();
    float sum = 0;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) sum += losses[i];
    return {sum};
  }
  HOST_DEVICE void finish(const Sum& total) const {
    store8(static_cast<float*>(k.result), Float8{float(total.value * k.scale)});
  }
};

template <class T>
void run(auto& on, const AdaptiveWing& k) {
  reduce_planes<AdaptiveWingWorker<T>>(on, k, 1, k.packs);
}

// Writes the predictions' gradient to `result`, and adds `other` if given.
struct AdaptiveWingGrad : AdaptiveWing {
  static constexpr std::string_view name = "adaptive_wing_grad";
  const float* dy;
  const void* other;
};

template <class T>
struct AdaptiveWingGradWorker {
  const AdaptiveWingGrad& k;
  float factor;

  HOST_DEVICE AdaptiveWingGradWorker(const AdaptiveWingGrad& kernel, int /*plane*/)
      : k(kernel), factor(k.scale * *k.dy) {}
  HOST_DEVICE void operator()(int64_t pack) const {
    const int64_t at = pack * kChannelPack;
    const Float8 predictions = load8(static_cast<const T*>(k.predictions) + at);
    const Float8 marked = load8(static_cast<const T*>(k.marked) + at);
    const Float8 other = k.other ? load8(static_cast<const T*>(k.other) + at) : Float8{};
    store8(static_cast<T*>(k.result) + at, other + WingTerms(predictions, marked).slope() * factor);
  }
};

template <class T>
void run(auto& on, const AdaptiveWingGrad& k) {
  map_planes<AdaptiveWingGradWorker<T>>(on, k, 1, k.packs);
}

}  // namespace ingot::kernels
