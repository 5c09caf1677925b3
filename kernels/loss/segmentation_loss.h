// Dice plus cross-entropy. One pass over the logits gives a few sums for each sample and class, the
// loss is a function of those, and one more pass gives the gradient. Probabilities and one-hot
// targets never reach memory.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/core/reduce_rows.h"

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

// The rows of a tensor [samples, kCount, channels]. Each is a sum over the voxels that are not
// ignored.
struct LossSum {
  enum Row : uint8_t { kOverlap, kPredicted, kTarget, kEntropy, kVoxels, kCount };

  HOST_DEVICE static int64_t index(int channels, int sample, Row row, int channel) {
    return (int64_t{sample} * kCount + row) * channels + channel;
  }
};

// log(sum(exp(logits))) of each voxel.
struct LogSumExp {
  static constexpr std::string_view name = "log_sum_exp";
  DType dtype;
  int64_t rows;
  int classes;
  float* result;
  Rows logits;
};

template <class T>
struct LogSumExpWorker : WorkerBase<LogSumExp> {
  using WorkerBase::WorkerBase;
  struct Sum {
    float largest;
    float relative;  // the sum of exp(logit - largest)

    HOST_DEVICE void merge(const Sum& other) {
      const float both = std::max(largest, other.largest);
      relative = relative * expf(largest - both) + other.relative * expf(other.largest - both);
      largest = both;
    }
  };

  HOST_DEVICE Sum term(int64_t row, int first) const {
    const Float8 z = Column<T>(k.logits, first).load(row).widen();
    Sum sum{-INFINITY, 0};
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) {
      if (first + i < k.classes) sum.largest = std::max(sum.largest, float{z[i]});
    }
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) {
      if (first + i < k.classes) sum.relative += expf(z[i] - sum.largest);
    }
    return sum;
  }
  HOST_DEVICE void finish(int64_t row, const Sum& sum) const {
    k.result[row] = sum.largest + logf(sum.relative);
  }
};

template <class T>
void run(auto& on, const LogSumExp& k) {
  reduce_rows<LogSumExpWorker<T>>(on, k, {1, k.rows, round_up(k.classes, kChannelPack)});
}

HOST_DEVICE Float8 probabilities(const LabelledLogits& in, int first, const Float8& z,
                                 float log_sum) {
  Float8 p{};
  UNROLL
  for (int i = 0; i < kChannelPack; ++i) {
    if (first + i < in.classes) p[i] = in.regions ? 1 / (1 + expf(-z[i])) : expf(z[i] - log_sum);
  }
  return p;
}

struct LossSums {
  static constexpr std::string_view name = "loss_sums";
  DType dtype;
  LabelledLogits in;
  const float* log_sum_exp;  // null with regions
  float* sums;
};

template <class T>
struct LossSumsWorker : WorkerBase<LossSums> {
  using WorkerBase::WorkerBase;
  static constexpr int kSums = LossSum::kCount;
  struct Loaded {
    Pack<T> logits;
    int label;
    float log_sum;
  };

  HOST_DEVICE Loaded load(int64_t row) const {
    return {Column<T>(k.in.logits, channel).load(row), k.in.labels[row],
            k.in.regions ? 0 : k.log_sum_exp[row]};
  }
  HOST_DEVICE Terms<kSums> terms(const Loaded& in) const {
    if (in.label == k.in.ignored_label) return {};
    const Float8 z = in.logits.widen();
    const Float8 p = probabilities(k.in, channel, z, in.log_sum);
    const Float8 target = k.in.target(in.label, channel);
    Float8 entropy = target * in.log_sum - target * z;
    if (k.in.regions) {
      UNROLL
      for (int i = 0; i < kChannelPack; ++i) {
        if (channel + i < k.in.classes) entropy[i] += fmaxf(z[i], 0) + log1pf(expf(-fabsf(z[i])));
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
  static constexpr std::string_view name = "loss_sums_grad";
  DType dtype;
  LabelledLogits in;
  const float* log_sum_exp;
  const float* dsums;
  Rows dlogits;
};

template <class T>
struct LossSumsGradWorker : WorkerBase<LossSumsGrad> {
  using WorkerBase::WorkerBase;
  struct Part {
    Float8 p;
    Float8 gradient;  // of the logits with regions, otherwise of the log-probabilities
  };

  // The sum of the log-probabilities' gradients over the classes, which softmax's backward needs.
  struct Sum {
    float value;
    HOST_DEVICE void merge(const Sum& other) { value += other.value; }
  };

  HOST_DEVICE Float8 dsum(LossSum::Row row, int first) const {
    return load8(k.dsums + LossSum::index(k.in.extent.channels, sample, row, first));
  }
  HOST_DEVICE Part part(int64_t row, int first) const {
    const int label = k.in.labels[row];
    if (label == k.in.ignored_label) return {Float8{}, Float8{}};
    const Float8 z = Column<T>(k.in.logits, first).load(row).widen();
    const Float8 p = probabilities(k.in, first, z, k.in.regions ? 0 : k.log_sum_exp[row]);
    const Float8 target = k.in.target(label, first);
    const Float8 dp = dsum(LossSum::kOverlap, first) * target + dsum(LossSum::kPredicted, first);
    const Float8 dentropy = dsum(LossSum::kEntropy, first);
    if (k.in.regions) return {p, dp * (p - p * p) + dentropy * (p - target)};
    return {p, dp * p - dentropy * target};
  }
  HOST_DEVICE Sum term(int64_t row, int first) const {
    Sum sum{0};
    if (k.in.regions) return sum;
    const Float8 gradient = part(row, first).gradient;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) sum.value += gradient[i];
    return sum;
  }
  HOST_DEVICE void store(int64_t row, int first, const Sum& total) const {
    const auto [p, gradient] = part(row, first);
    Column<T>(k.dlogits, first).store(row, gradient - p * total.value);
  }
};

template <class T>
void run(auto& on, const LossSumsGrad& k) {
  reduce_rows<LossSumsGradWorker<T>>(on, k, k.in.extent);
}

struct DiceCeParams {
  int first_dice_class;  // 1 excludes the background; the class count disables Dice
  bool batch_dice;       // one ratio for the whole batch; otherwise one for each sample
  float entropy_weight;  // applied to the sum over classes
  float dice_weight = 1;
  float smooth = 1e-5F;      // added above and below Dice's fraction
  float entropy_voxels = 0;  // the cross-entropy's divisor; by default the voxels not ignored
};

// Computes the loss from the sums, and writes it as one pack. Given `dloss`, it runs backward, and
// writes the sums' gradient to `result`.
struct DiceCeLoss {
  static constexpr std::string_view name = "dice_ce_loss";
  DiceCeParams params;
  int samples;
  int classes;
  float* result;
  const float* sums;
  const float* dloss = nullptr;
};

// The terms of the loss for one sample and class.
struct DiceCeTerm {
  float dice_weight = 0;
  float numerator, denominator;
  float entropy_weight;

  HOST_DEVICE DiceCeTerm(const DiceCeLoss& k, int sample, int channel)
      : numerator(k.params.smooth), denominator(k.params.smooth) {
    const int channels = round_up(k.classes, kChannelPack);
    float voxels = 0;
    for (int other = 0; other < k.samples; ++other) {
      voxels += k.sums[LossSum::index(channels, other, LossSum::kVoxels, 0)];
      if (other != sample && !k.params.batch_dice) continue;
      numerator += 2 * k.sums[LossSum::index(channels, other, LossSum::kOverlap, channel)];
      denominator += k.sums[LossSum::index(channels, other, LossSum::kPredicted, channel)] +
                     k.sums[LossSum::index(channels, other, LossSum::kTarget, channel)];
    }
    denominator = std::max(denominator, 1e-8F);
    if (k.params.entropy_voxels > 0) voxels = k.params.entropy_voxels;
    entropy_weight = voxels > 0 && channel < k.classes ? k.params.entropy_weight / voxels : 0;
    if (channel >= k.params.first_dice_class && channel < k.classes) {
      dice_weight =
          k.params.dice_weight / float(k.samples * (k.classes - k.params.first_dice_class));
    }
  }
};

struct DiceCeLossWorker : WorkerBase<DiceCeLoss> {
  using WorkerBase::WorkerBase;
  using Sum = DoubleSum;

  HOST_DEVICE Sum operator()(int64_t i) const {
    const int sample = int(i) / k.classes;
    const int channel = int(i) % k.classes;
    const DiceCeTerm term(k, sample, channel);
    const float entropy = k.sums[LossSum::index(round_up(k.classes, kChannelPack), sample,
                                                LossSum::kEntropy, channel)];
    return {term.entropy_weight * entropy - term.dice_weight * term.numerator / term.denominator};
  }
  HOST_DEVICE void finish(const Sum& total) const { store8(k.result, Float8{float(total.value)}); }
};

struct DiceCeLossGradWorker : WorkerBase<DiceCeLoss> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t channel) const {
    const DiceCeTerm term(k, sample, int(channel));
    const auto set = [&](LossSum::Row row, float value) {
      k.result[LossSum::index(round_up(k.classes, kChannelPack), sample, row, int(channel))] =
          *k.dloss * value;
    };
    // With batch Dice, the same ratio appears in the term of every sample.
    const float weight = term.dice_weight * (k.params.batch_dice ? float(k.samples) : 1);
    set(LossSum::kOverlap, -2 * weight / term.denominator);
    set(LossSum::kPredicted, weight * term.numerator / term.denominator / term.denominator);
    set(LossSum::kTarget, 0);
    set(LossSum::kEntropy, term.entropy_weight);
    set(LossSum::kVoxels, 0);
  }
};

template <class T>
void run(auto& on, const DiceCeLoss& k) {
  if (k.dloss) {
    map_planes<DiceCeLossGradWorker>(on, k, k.samples, round_up(k.classes, kChannelPack));
  } else {
    reduce_planes<DiceCeLossWorker>(on, k, 1, int64_t{k.samples} * k.classes);
  }
}

// counts[sample] = each class's voxel counts, as {true positive, predicted, labelled}.
struct CountOverlap {
  static constexpr std::string_view name = "count_overlap";
  DType dtype;
  LabelledLogits in;
  const int16_t* arg_max;  // of each voxel's logits; null with regions
  float* counts;
};

template <class T>
struct CountOverlapWorker : WorkerBase<CountOverlap> {
  using WorkerBase::WorkerBase;
  static constexpr int kSums = 3;
  struct Loaded {
    Pack<T> logits;
    int label, best;
  };

  HOST_DEVICE Loaded load(int64_t row) const {
    if (k.in.regions) return {Column<T>(k.in.logits, channel).load(row), k.in.labels[row], 0};
    return {{}, k.in.labels[row], k.arg_max[row]};
  }
  HOST_DEVICE Terms<3> terms(const Loaded& in) const {
    if (in.label == k.in.ignored_label) return {};
    const Float8 z = in.logits.widen();
    Float8 predicted;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i)
      predicted[i] = (k.in.regions ? z[i] > 0 : channel + i == in.best) ? 1 : 0;
    const Float8 target = k.in.target(in.label, channel);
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
