// Chooses the voxels of a top-k cross-entropy, by giving all others the ignored label.
#pragma once

#include "kernels/loss/segmentation_loss.h"

namespace ingot::kernels {

// Keeps the labels of the `count` voxels with the highest cross-entropy, and of any that tie with
// the last of those.
struct TopKLabels {
  static constexpr std::string_view name = "top_k_labels";
  DType dtype;
  LabelledLogits in;
  const float* log_sum_exp;
  int64_t count;
  int16_t* kept;
};

// A radix select. The bits of floats that are not negative are in the order of their values, so
// each pass fixes the next digit of the threshold.
struct TopKPass : TopKLabels {
  static constexpr int kDigitBits = 4;
  static constexpr int kFirstShift = 32 - kDigitBits;
  uint32_t* entropies;
  uint32_t* threshold;
  int shift = kFirstShift;
};

template <class T>
struct VoxelEntropyWorker : WorkerBase<TopKPass> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t row) const {
    const int label = k.in.labels[row];
    float entropy = 0;
    for (int first = 0; first < k.in.classes && label != k.in.ignored_label;
         first += kChannelPack) {
      const Float8 z = Column<T>(k.in.logits, first).load(row).widen();
      const Float8 target = k.in.target(label, first);
      UNROLL
      for (int i = 0; i < kChannelPack; ++i) entropy += target[i] * (k.log_sum_exp[row] - z[i]);
    }
    k.entropies[row] = entropy <= 0 ? 0 : same_bits<uint32_t>(entropy);
  }
};

struct ThresholdDigitWorker : WorkerBase<TopKPass> {
  using WorkerBase::WorkerBase;
  static constexpr int kDigits = 1 << TopKPass::kDigitBits;
  struct Sum {
    uint32_t at_least[kDigits];  // the voxels that reach the threshold with each next digit

    HOST_DEVICE static Sum identity() { return {}; }
    HOST_DEVICE void merge(const Sum& other) {
      UNROLL
      for (int digit = 0; digit < kDigits; ++digit) at_least[digit] += other.at_least[digit];
    }
  };

  uint32_t so_far = k.shift == TopKPass::kFirstShift ? 0 : *k.threshold;

  HOST_DEVICE uint32_t with_digit(int digit) const { return so_far | uint32_t(digit) << k.shift; }
  HOST_DEVICE Sum operator()(int64_t row) const {
    Sum sum;
    UNROLL
    for (int digit = 0; digit < kDigits; ++digit)
      sum.at_least[digit] = uint32_t(k.entropies[row] >= with_digit(digit));
    return sum;
  }
  HOST_DEVICE void finish(const Sum& total) const {
    UNROLL
    for (int digit = 0; digit < kDigits; ++digit) {
      if (total.at_least[digit] >= k.count) *k.threshold = with_digit(digit);
    }
  }
};

struct KeepLabelsWorker : WorkerBase<TopKPass> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t row) const {
    k.kept[row] = k.entropies[row] >= *k.threshold ? k.in.labels[row] : int16_t(k.in.ignored_label);
  }
};

template <class T>
void run(auto& on, const TopKLabels& k) {
  const int64_t rows = k.in.extent.rows();
  TopKPass pass{k, on.template scratch<uint32_t>(rows), on.template scratch<uint32_t>(1)};
  map_planes<VoxelEntropyWorker<T>>(on, pass, 1, rows);
  for (; pass.shift >= 0; pass.shift -= TopKPass::kDigitBits)
    reduce_planes<ThresholdDigitWorker>(on, pass, 1, rows);
  map_planes<KeepLabelsWorker>(on, pass, 1, rows);
}

}  // namespace ingot::kernels
