// Normalises and resizes one channel of a scan, which is a dense float volume.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "kernels/augment/patches.h"
#include "kernels/core/splines.h"

namespace ingot::kernels {

// A volume seen as [outer, slices, inner] around one axis. With no axis it is a single slice.
struct Slices {
  static constexpr int kRun = 32;  // the most voxels that one work item takes

  int outer, count, inner;

  static Slices across(const Index3& size, std::optional<int> axis) {
    if (!axis) return {1, 1, int(volume(size))};
    return {*axis == 0 ? 1 : size[0] * (*axis == 2 ? size[1] : 1), size[*axis],
            *axis == 2 ? 1 : size[2] * (*axis == 0 ? size[1] : 1)};
  }
  HOST_DEVICE int64_t index(int line, int slice) const {
    return (int64_t{line / inner} * count + slice) * inner + line % inner;
  }
  HOST_DEVICE int runs() const { return outer * ((inner - 1) / kRun + 1); }
  // Calls visit(index) for each voxel in one run of a slice.
  template <class Visit>
  HOST_DEVICE void for_run(int slice, int run, const Visit& visit) const {
    const int each = (inner - 1) / kRun + 1, first = run % each * kRun;
    const int64_t start = (int64_t{run / each} * count + slice) * inner + first;
    for (int i = 0; i < std::min(int{kRun}, inner - first); ++i) visit(start + i);
  }
};

struct ValueSummary {
  double count, sum, squares;  // the sums are taken about a given centre
  float lowest, highest;

  HOST_DEVICE static ValueSummary identity() { return {0, 0, 0, INFINITY, -INFINITY}; }
  HOST_DEVICE void merge(const ValueSummary& other) {
    count += other.count, sum += other.sum, squares += other.squares;
    lowest = std::min(lowest, other.lowest), highest = std::max(highest, other.highest);
  }
};

// Summarises each slice. If `labels` is given, it leaves out the voxels with kOutsideLabel.
struct SummariseSlices {
  static constexpr std::string_view name = "summarise_slices";
  Slices slices;
  double centre;
  ValueSummary* summaries;
  const float* values;
  const int16_t* labels;
};

struct SummariseSlicesWorker : WorkerBase<SummariseSlices> {
  using WorkerBase::WorkerBase;
  using Sum = ValueSummary;

  HOST_DEVICE Sum operator()(int64_t run) const {
    Sum total = Sum::identity();
    k.slices.for_run(sample, int(run), [&](int64_t i) {
      const double centred = k.values[i] - k.centre;
      if (!k.labels || k.labels[i] != kOutsideLabel)
        total.merge({1, centred, centred * centred, k.values[i], k.values[i]});
    });
    return total;
  }
  HOST_DEVICE void finish(const Sum& total) const { k.summaries[sample] = total; }
};

template <class T>
void run(auto& on, const SummariseSlices& k) {
  reduce_planes<SummariseSlicesWorker>(on, k, k.slices.count, k.slices.runs());
}

// value = (clamp(value, lowest, highest) - offset) / divisor.
struct Rescaling {
  double offset = 0, divisor = 1, lowest = -HUGE_VAL, highest = HUGE_VAL;
};

// Rescales in place. If `labels` is given, it skips the voxels with kOutsideLabel. If `ranges` is
// given, they replace the clamp's limits in each slice.
struct RescaleSlices {
  static constexpr std::string_view name = "rescale_slices";
  Slices slices;
  Rescaling rescaling;
  float* values;
  const int16_t* labels;
  const ValueSummary* ranges;
};

struct RescaleSlicesWorker : WorkerBase<RescaleSlices> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t run) const {
    Rescaling r = k.rescaling;
    if (k.ranges) r.lowest = k.ranges[sample].lowest, r.highest = k.ranges[sample].highest;
    k.slices.for_run(sample, int(run), [r, values = k.values, labels = k.labels](int64_t i) {
      if (labels && labels[i] == kOutsideLabel) return;
      values[i] = float((std::min(std::max<double>(values[i], r.lowest), r.highest) - r.offset) /
                        r.divisor);
    });
  }
};

template <class T>
void run(auto& on, const RescaleSlices& k) {
  map_planes<RescaleSlicesWorker>(on, k, k.slices.count, k.slices.runs());
}

// Resizes along one axis to `count` slices, by nearest neighbour or with a cubic B-spline. Output j
// samples the source at (j + 0.5) * from / to - 0.5, with edge padding. A spline overwrites the
// source.
struct ResizeAxis {
  static constexpr std::string_view name = "resize_axis";
  Slices from;
  int count;
  bool nearest;
  float* result;
  float* source;
};

// Each thread takes eight lines along the axis, one in each lane.
struct ResizeAxisWorker {
  static constexpr int kThreads = 64;
  static constexpr int kPhases = 1;
  struct Shared {};

  // Eight lines of a volume. Past the last line, the lanes repeat it.
  class Lines {
   public:
    HOST_DEVICE Lines(float* values, const Slices& slices, int first) : step_(slices.inner) {
      UNROLL
      for (int i = 0; i < kChannelPack; ++i)
        starts_[i] = values + slices.index(std::min(first + i, slices.outer * slices.inner - 1), 0);
    }
    HOST_DEVICE Float8 load(int slice) const {
      Float8 values{};
      UNROLL
      for (int i = 0; i < kChannelPack; ++i) values[i] = starts_[i][slice * step_];
      return values;
    }
    HOST_DEVICE void store(int slice, const Float8& values) const {
      UNROLL
      for (int i = 0; i < kChannelPack; ++i) starts_[i][slice * step_] = values[i];
    }

   private:
    std::array<float*, kChannelPack> starts_{};
    int64_t step_;
  };

  const ResizeAxis& k;
  int block;

  HOST_DEVICE ResizeAxisWorker(const ResizeAxis& kernel, int own_block)
      : k(kernel), block(own_block) {}

  // One step of the prefilter's recursion (Unser, 1999), scaled so that a constant stays exact.
  HOST_DEVICE static Float8 filtered(const Float8& input, const Float8& previous) {
    return input + (previous - input) * kSplinePole;
  }

  // The causal pass runs in place. The anticausal one then runs back down the line, and writes each
  // output as soon as it has that output's four coefficients.
  HOST_DEVICE void interpolate(const Lines& source, const Lines& result) const {
    constexpr float kPole = kSplinePole;
    const int length = k.from.count;
    const Float8 first = source.load(0), last = source.load(length - 1);
    Float8 causal = first;
    for (int i = 0; i < length; ++i) source.store(i, causal = filtered(source.load(i), causal));

    // Past the end, the causal values decay towards `last`, so their sum has a closed form.
    const Float8 excess = (causal - last) * (kPole / (1 + kPole));
    Float8 c0 = last + excess, c1 = last + excess * kPole, c2 = c1, c3 = c1;
    int at_c0 = length;
    const double ratio = double(length) / k.count;
    for (int j = k.count - 1; j >= 0; --j) {
      const double point = (j + 0.5) * ratio - 0.5, below = floor(point);
      while (at_c0 >= int(below)) {
        --at_c0;
        c3 = c2, c2 = c1, c1 = c0;
        c0 = filtered(at_c0 < 0 ? first : source.load(at_c0), c1);
      }
      const std::array<float, 4> weights = spline_weights(float(point - below));
      result.store(j,
                   c1 + ((c0 - c1) * weights[0] + (c2 - c1) * weights[2] + (c3 - c1) * weights[3]));
    }
  }

  HOST_DEVICE void operator()(int /*phase*/, int thread, Shared& /*shared*/) const {
    const int64_t first = (int64_t{block} * kThreads + thread) * kChannelPack;
    if (first >= int64_t{k.from.outer} * k.from.inner) return;
    const Lines source(k.source, k.from, int(first));
    const Lines result(k.result, {k.from.outer, k.count, k.from.inner}, int(first));
    if (!k.nearest) return interpolate(source, result);
    for (int j = 0; j < k.count; ++j)
      result.store(j,
                   source.load(int((2 * int64_t{j} + 1) * k.from.count / (2 * int64_t{k.count}))));
  }
};

template <class T>
void run(auto& on, const ResizeAxis& k) {
  constexpr int64_t kBlockLines = int64_t{ResizeAxisWorker::kThreads} * kChannelPack;
  map_blocks<ResizeAxisWorker>(on, k,
                               int(ceil_div(int64_t{k.from.outer} * k.from.inner, kBlockLines)));
}

}  // namespace ingot::kernels
