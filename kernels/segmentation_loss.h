// Dice plus cross-entropy. One pass over the logits gives a few sums for each sample and class, the
// loss is a function of those, and one more pass gives the gradient. Probabilities and one-hot
// targets never reach memory.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/skeletons.h"

namespace ingot::kernels {

struct LabelledLogits {
  Extent extent;
  int classes;
  bool regions;  // a sigmoid for each class; otherwise one softmax
  int ignored_label;
  Rows logits;
  const int16_t* labels;
  const float* targets;  // [labels, extent.channels]: 1 where the label belongs to the class

  HOST_DEVICE Float8 target(int label, int channel) const {
    return load8(targets + int64_t{label} * extent.channels + channel);
  }
};

// The rows of a tensor [samples, kCount, channels], each summed over the voxels that count.
struct LossSum {
  enum Row : uint8_t { kOverlap, kPredicted, kTarget, kEntropy, kVoxels, kCount };

  HOST_DEVICE static int64_t index(int channels, int sample, Row row, int channel) {
    return (int64_t{sample} * kCount + row) * channels + channel;
  }
};

// log(sum(exp(logits))) of each voxel.
struct LogSumExp {
  DType dtype;
  int64_t rows;
  int classes;
  float* result;
  Rows logits;
};

template <class T>
struct LogSumExpWorker {
  const LogSumExp& k;

  HOST_DEVICE LogSumExpWorker(const LogSumExp& kernel, int /*plane*/) : k(kernel) {}
  HOST_DEVICE void operator()(int64_t row) const {
    float largest = -INFINITY;
    float sum = 0;
    for (int first = 0; first < k.classes; first += kLanes) {
      const Float8 z = Column<T>(k.logits, first).load(row).widen();
      const float before = largest;
      UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (first + i < k.classes) largest = std::max(largest, float{z[i]});
      }
      if (first > 0) sum *= expf(before - largest);
      UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (first + i < k.classes) sum += expf(z[i] - largest);
      }
    }
    k.result[row] = largest + logf(sum);
  }
};

template <class T>
void run(auto& on, const LogSumExp& k) {
  map_planes<LogSumExpWorker<T>>(on, k, 1, k.rows);
}

HOST_DEVICE Float8 probabilities(const LabelledLogits& in, int first, const Float8& z,
                                 float log_sum) {
  Float8 p{};
  UNROLL
  for (int i = 0; i < kLanes; ++i) {
    if (first + i < in.classes) p[i] = in.regions ? 1 / (1 + expf(-z[i])) : expf(z[i] - log_sum);
  }
  return p;
}

struct LossSums {
  DType dtype;
  LabelledLogits in;
  const float* log_sum_exp;  // null with regions
  float* sums;
};

template <class T>
struct LossSumsWorker {
  static constexpr int kSums = LossSum::kCount;
  struct Loaded {
    Pack<T> logits;
    int label;
    float log_sum;
  };

  const LossSums& k;
  int first;

  HOST_DEVICE LossSumsWorker(const LossSums& kernel, int /*sample*/, int channel)
      : k(kernel), first(channel) {}
  HOST_DEVICE Loaded load(int64_t row) const {
    return {Column<T>(k.in.logits, first).load(row), k.in.labels[row],
            k.in.regions ? 0 : k.log_sum_exp[row]};
  }
  HOST_DEVICE Terms<kSums> terms(const Loaded& in) const {
    if (in.label == k.in.ignored_label) return {};
    const Float8 z = in.logits.widen();
    const Float8 p = probabilities(k.in, first, z, in.log_sum);
    const Float8 target = k.in.target(in.label, first);
    Float8 entropy = target * in.log_sum - target * z;
    if (k.in.regions) {
      UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (first + i < k.in.classes) entropy[i] += fmaxf(z[i], 0) + log1pf(expf(-fabsf(z[i])));
      }
    }
    return {{p * target, p, target, entropy, Float8{} + 1.F}};
  }
  HOST_DEVICE static void finish(const LossSums& k, int sample, int channel,
                                 const Totals<kSums>& totals) {
    UNROLL
    for (int row = 0; row < kSums; ++row) {
      k.sums[LossSum::index(k.in.extent.channels, sample, LossSum::Row(row), channel)] =
          channel < k.in.classes ? float(totals[row]) : 0;
    }
  }
};

template <class T>
void run(auto& on, const LossSums& k) {
  reduce_channels<LossSumsWorker<T>>(on, k, k.in.extent);
}

// The gradient of the logits, from the gradient of the sums. It may overwrite the logits.
struct LossSumsGrad {
  DType dtype;
  LabelledLogits in;
  const float* log_sum_exp;
  const float* dsums;
  Rows dlogits;
};

template <class T>
struct LossSumsGradWorker {
  struct Part {
    Float8 p;
    Float8 gradient;  // of the logits with regions; of the log-probabilities with a softmax
  };

  const LossSumsGrad& k;
  int sample;

  HOST_DEVICE LossSumsGradWorker(const LossSumsGrad& kernel, int plane)
      : k(kernel), sample(plane) {}
  HOST_DEVICE Float8 dsum(LossSum::Row row, int first) const {
    return load8(k.dsums + LossSum::index(k.in.extent.channels, sample, row, first));
  }
  HOST_DEVICE Part part(int64_t row, int label, int first) const {
    const Float8 z = Column<T>(k.in.logits, first).load(row).widen();
    const Float8 p = probabilities(k.in, first, z, k.in.regions ? 0 : k.log_sum_exp[row]);
    const Float8 target = k.in.target(label, first);
    const Float8 dp = dsum(LossSum::kOverlap, first) * target + dsum(LossSum::kPredicted, first);
    const Float8 dentropy = dsum(LossSum::kEntropy, first);
    if (k.in.regions) return {p, dp * (p - p * p) + dentropy * (p - target)};
    return {p, dp * p - dentropy * target};
  }
  HOST_DEVICE void operator()(int64_t voxel) const {
    const int64_t row = sample * k.in.extent.voxels + voxel;
    const int label = k.in.labels[row];
    const int channels = k.in.extent.channels;
    if (label == k.in.ignored_label) {
      for (int first = 0; first < channels; first += kLanes) {
        Column<T>(k.dlogits, first).store(row, Float8{});
      }
      return;
    }
    const Part head = part(row, label, 0);  // kept, since most tasks have no more classes
    float total = 0;
    if (!k.in.regions) {
      Float8 lanes = head.gradient;
      for (int first = kLanes; first < channels; first += kLanes) {
        lanes = lanes + part(row, label, first).gradient;
      }
      UNROLL
      for (int i = 0; i < kLanes; ++i) total += lanes[i];
    }
    Column<T>(k.dlogits, 0).store(row, head.gradient - head.p * total);
    for (int first = kLanes; first < channels; first += kLanes) {
      const Part next = part(row, label, first);
      Column<T>(k.dlogits, first).store(row, next.gradient - next.p * total);
    }
  }
};

template <class T>
void run(auto& on, const LossSumsGrad& k) {
  map_planes<LossSumsGradWorker<T>>(on, k, k.in.extent.samples, k.in.extent.voxels);
}

struct DiceEntropyRule {
  int first_dice_class;  // 1 leaves out the background, and the count of classes all Dice
  bool batch_dice;       // one ratio for the whole batch; otherwise one for each sample
  float entropy_weight;  // applied to the sum over classes
};

// With `dloss`, writes the gradient of the sums to `result`. Without, writes the loss as one pack.
struct DiceEntropy {
  DiceEntropyRule rule;
  int samples;
  int classes;
  float* result;
  const float* sums;
  const float* dloss = nullptr;
};

// The terms of the loss for one sample and class.
struct DiceEntropyTerm {
  float dice_weight = 0;
  float numerator = 1e-5F;
  float denominator = 1e-5F;
  float entropy_weight;

  HOST_DEVICE DiceEntropyTerm(const DiceEntropy& k, int sample, int channel) {
    const int channels = round_up(k.classes, kLanes);
    float voxels = 0;
    for (int other = 0; other < k.samples; ++other) {
      voxels += k.sums[LossSum::index(channels, other, LossSum::kVoxels, 0)];
      if (other != sample && !k.rule.batch_dice) continue;
      numerator += 2 * k.sums[LossSum::index(channels, other, LossSum::kOverlap, channel)];
      denominator += k.sums[LossSum::index(channels, other, LossSum::kPredicted, channel)] +
                     k.sums[LossSum::index(channels, other, LossSum::kTarget, channel)];
    }
    entropy_weight = voxels > 0 && channel < k.classes ? k.rule.entropy_weight / voxels : 0;
    if (channel >= k.rule.first_dice_class && channel < k.classes) {
      dice_weight = 1 / float(k.samples * (k.classes - k.rule.first_dice_class));
    }
  }
};

struct DiceEntropyWorker {
  using Sum = DoubleSum;
  const DiceEntropy& k;

  HOST_DEVICE DiceEntropyWorker(const DiceEntropy& kernel, int /*plane*/) : k(kernel) {}
  HOST_DEVICE Sum operator()(int64_t i) const {
    const int sample = int(i) / k.classes;
    const int channel = int(i) % k.classes;
    const DiceEntropyTerm term(k, sample, channel);
    const float entropy =
        k.sums[LossSum::index(round_up(k.classes, kLanes), sample, LossSum::kEntropy, channel)];
    return {term.entropy_weight * entropy - term.dice_weight * term.numerator / term.denominator};
  }
  HOST_DEVICE void finish(const Sum& total) const { store8(k.result, Float8{float(total.value)}); }
};

struct DiceEntropyGradWorker {
  const DiceEntropy& k;
  int sample;

  HOST_DEVICE DiceEntropyGradWorker(const DiceEntropy& kernel, int plane)
      : k(kernel), sample(plane) {}
  HOST_DEVICE void operator()(int64_t channel) const {
    const DiceEntropyTerm term(k, sample, int(channel));
    const auto set = [&](LossSum::Row row, float value) {
      k.result[LossSum::index(round_up(k.classes, kLanes), sample, row, int(channel))] =
          *k.dloss * value;
    };
    // A batch's one ratio appears in the term of every sample.
    const float weight = term.dice_weight * (k.rule.batch_dice ? float(k.samples) : 1);
    set(LossSum::kOverlap, -2 * weight / term.denominator);
    set(LossSum::kPredicted, weight * term.numerator / term.denominator / term.denominator);
    set(LossSum::kTarget, 0);
    set(LossSum::kEntropy, term.entropy_weight);
    set(LossSum::kVoxels, 0);
  }
};

template <class T>
void run(auto& on, const DiceEntropy& k) {
  if (k.dloss) {
    map_planes<DiceEntropyGradWorker>(on, k, k.samples, round_up(k.classes, kLanes));
  } else {
    reduce_planes<DiceEntropyWorker>(on, k, 1, int64_t{k.samples} * k.classes);
  }
}

// counts[sample] = the voxels of each class that are {predicted rightly, predicted, labelled}.
struct CountOverlap {
  DType dtype;
  LabelledLogits in;
  float* counts;
};

template <class T>
struct CountOverlapWorker {
  static constexpr int kSums = 3;
  const CountOverlap& k;
  int first;

  HOST_DEVICE CountOverlapWorker(const CountOverlap& kernel, int /*sample*/, int channel)
      : k(kernel), first(channel) {}
  HOST_DEVICE int64_t load(int64_t row) const { return row; }
  HOST_DEVICE Terms<3> terms(int64_t row) const {
    const int label = k.in.labels[row];
    if (label == k.in.ignored_label) return {};
    const T* z = Column<T>(k.in.logits, 0).at(row);
    const int best = k.in.regions ? 0 : index_of_largest(z, k.in.classes);
    Float8 predicted;
    UNROLL
    for (int i = 0; i < kLanes; ++i) {
      predicted[i] = (k.in.regions ? float(z[first + i]) > 0 : first + i == best) ? 1 : 0;
    }
    const Float8 target = k.in.target(label, first);
    return {{predicted * target, predicted, target}};
  }
  HOST_DEVICE static void finish(const CountOverlap& k, int sample, int channel,
                                 const Totals<3>& totals) {
    UNROLL
    for (int row = 0; row < kSums; ++row) {
      k.counts[(int64_t{sample} * kSums + row) * k.in.extent.channels + channel] =
          float(totals[row]);
    }
  }
};

template <class T>
void run(auto& on, const CountOverlap& k) {
  reduce_channels<CountOverlapWorker<T>>(on, k, k.in.extent);
}

}  // namespace ingot::kernels
