#pragma once

#include "kernels/detection/focal_loss.h"

namespace ingot::kernels {

HOST_DEVICE float score_of(float logit) {
  const float p = logistic(logit);
  return p < kMinScore ? kMinScore : p > 1 - kMinScore ? 1 - kMinScore : p;  // keeps NaN
}

// The loss at one cell and class. A peak uses the background's formula, with p and 1 - p swapped
// and a weight of 1.
struct FocalTerm {
  bool is_peak;
  float weight;
  float wrong, right;  // the predicted probabilities of the wrong and the right class

  HOST_DEVICE FocalTerm(float logit, float target)
      : is_peak(target == 1),
        weight(is_peak ? 1 : (1 - target) * (1 - target) * (1 - target) * (1 - target)),
        wrong(score_of(is_peak ? -logit : logit)),
        right(score_of(is_peak ? logit : -logit)) {}

  HOST_DEVICE float log_right() const { return wrong < 0.5F ? log1pf(-wrong) : logf(right); }
  HOST_DEVICE float loss() const { return -weight * wrong * wrong * log_right(); }
  HOST_DEVICE float slope() const {
    if (wrong <= kMinScore || right <= kMinScore) return 0;
    return (is_peak ? -weight : weight) * wrong * wrong * (wrong - 2 * right * log_right());
  }
};

template <class T>
struct FocalPack {
  Float8 logits, targets;
  int real_in_pack;

  HOST_DEVICE FocalPack(const FocalLoss& k, int64_t pack)
      : logits(load8(static_cast<const T*>(k.logits) + pack * kChannelPack)),
        targets(load8(k.targets + pack * kChannelPack)),
        real_in_pack(k.channels - int(pack) % ceil_div(k.channels, kChannelPack) * kChannelPack) {}
};

template <class T>
struct FocalLossWorker {
  using Sum = DoubleSums<FocalLoss::kCount>;
  const FocalLoss& k;

  HOST_DEVICE FocalLossWorker(const FocalLoss& kernel, int /*plane*/) : k(kernel) {}
  HOST_DEVICE Sum operator()(int64_t pack) const {
    const FocalPack<T> in(k, pack);
    float loss = 0;
    float peaks = 0;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) {
      if (i >= in.real_in_pack) continue;
      const FocalTerm term(in.logits[i], in.targets[i]);
      loss += term.loss();
      peaks += float(term.is_peak);
    }
    return {{loss, peaks}};
  }
  HOST_DEVICE void finish(const Sum& total) const {
    Float8 sums{};
    UNROLL
    for (int i = 0; i < FocalLoss::kCount; ++i) sums[i] = float(total.of[i]);
    store8(static_cast<float*>(k.result), sums);
  }
};

template <class T>
struct FocalLossGradWorker {
  const FocalLoss& k;
  float dy;

  HOST_DEVICE FocalLossGradWorker(const FocalLoss& kernel, int /*plane*/)
      : k(kernel), dy(k.sums_grad[FocalLoss::kLoss]) {}
  HOST_DEVICE void operator()(int64_t pack) const {
    const FocalPack<T> in(k, pack);
    Float8 gradient{};
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) {
      if (i < in.real_in_pack) gradient[i] = dy * FocalTerm(in.logits[i], in.targets[i]).slope();
    }
    store8(static_cast<T*>(k.result) + pack * kChannelPack, gradient);
  }
};

template <class T>
void run(auto& on, const FocalLoss& k) {
  if (k.sums_grad) return map_planes<FocalLossGradWorker<T>>(on, k, 1, k.packs);
  reduce_planes<FocalLossWorker<T>>(on, k, 1, k.packs);
}

}  // namespace ingot::kernels
