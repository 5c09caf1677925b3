// Turns logits into a mask, and scores a mask against its labels.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/core/reduce_rows.h"

namespace ingot::kernels {

// The arg-max over each row's classes. A tie goes to the lowest class.
struct ArgMax {
  static constexpr std::string_view name = "arg_max";
  DType dtype;
  int64_t rows;
  int classes;
  int16_t* labels;
  Rows logits;
};

template <class T>
struct ArgMaxWorker : WorkerBase<ArgMax> {
  using WorkerBase::WorkerBase;
  struct Sum {
    float largest;
    int label;

    HOST_DEVICE void merge(const Sum& other) {
      if (other.largest > largest || (other.largest == largest && other.label < label))
        *this = other;
    }
  };

  HOST_DEVICE Sum term(int64_t row, int first) const {
    const Float8 z = Column<T>(k.logits, first).load(row).widen();
    Sum best{z[0], first};
    UNROLL
    for (int i = 1; i < kChannelPack; ++i) {
      if (first + i < k.classes && z[i] > best.largest) best = {z[i], first + i};
    }
    return best;
  }
  HOST_DEVICE void finish(int64_t row, const Sum& best) const {
    k.labels[row] = int16_t(best.label);
  }
};

template <class T>
void run(auto& on, const ArgMax& k) {
  reduce_rows<ArgMaxWorker<T>>(on, k, {1, k.rows, round_up(k.classes, kChannelPack)});
}

// Resamples a mask onto another grid. A voxel's index in `from` is the sum of one offset for each
// axis.
struct GatherMask {
  static constexpr std::string_view name = "gather_mask";
  Index3 size;
  int16_t* to;
  const int16_t* from;
  const int32_t* offsets;  // the three axes' tables in turn; negative outside `from`
};

struct GatherMaskWorker : WorkerBase<GatherMask> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t voxel) const {
    const Index3 at = unflatten(voxel, k.size);
    const int32_t z = k.offsets[at[0]];
    const int32_t y = k.offsets[k.size[0] + at[1]];
    const int32_t x = k.offsets[k.size[0] + k.size[1] + at[2]];
    k.to[voxel] = (z | y | x) < 0 ? int16_t{0} : k.from[z + y + x];
  }
};

template <class T>
void run(auto& on, const GatherMask& k) {
  map_planes<GatherMaskWorker>(on, k, 1, volume(k.size));
}

// The channels of one case's scores. An undefined score is 0 and has its `kHas` flag cleared, so
// the scores of many cases can simply be added up.
struct MaskScore {
  enum Channel : uint8_t { kDice, kIou, kAssd, kHasDice, kHasIou, kHasAssd, kCases, kCount };
};

// Computes Dice, IoU and the average symmetric surface distance (ASSD). Dice is defined if the
// label is not empty, IoU if either mask is not, and ASSD if both are not. A surface voxel has at
// least one of its six neighbours outside its mask or outside the volume.
struct ScoreMask {
  static constexpr std::string_view name = "score_mask";
  Index3 size;
  std::array<float, 3> spacing;
  float* scores;
  std::array<const int16_t*, 2> masks;  // predicted and labelled
};

// The squared distance transform is separable. Two axes are transformed for every voxel, and the
// last only for the voxels on the other mask's surface.
struct ScoreMaskPass : ScoreMask {
  struct Parabola {
    int position;
    float height;
  };

  float* squares;  // [2, size]
  Parabola* envelopes;
  int line_length = 0, line_stride = 0;
  float line_spacing = 0;
};

struct MarkSurfaceWorker {
  const Index3& size;
  const int16_t* mask;
  float* squares;

  HOST_DEVICE MarkSurfaceWorker(const ScoreMaskPass& k, int plane)
      : size(k.size), mask(k.masks[plane]), squares(k.squares + plane * volume(size)) {}
  HOST_DEVICE bool on_surface(const Index3& at) const {
    UNROLL
    for (int side = 0; side < 6; ++side) {
      Index3 next = at;
      next[side / 2] += side % 2 * 2 - 1;
      if (!contains(size, next) || mask[flatten(next, size)] <= 0) return true;
    }
    return false;
  }
  HOST_DEVICE void operator()(int64_t voxel) const {
    squares[voxel] = mask[voxel] > 0 && on_surface(unflatten(voxel, size)) ? 0 : INFINITY;
  }
};

// The lower envelope of one line's parabolas (Felzenszwalb and Huttenlocher, 2012).
struct EnvelopeWorker {
  using Parabola = ScoreMaskPass::Parabola;
  const ScoreMaskPass& k;
  int64_t first_voxel;

  HOST_DEVICE EnvelopeWorker(const ScoreMaskPass& pass, int plane)
      : k(pass), first_voxel(plane * volume(k.size)) {}
  HOST_DEVICE float height(const Parabola& parabola, int position) const {
    const float gap = float(position - parabola.position) * k.line_spacing;
    return parabola.height + gap * gap;
  }
  // Returns twice the position beyond which `later` is the lower parabola.
  HOST_DEVICE float crossing(const Parabola& earlier, const Parabola& later) const {
    const float run = float(later.position - earlier.position) * k.line_spacing * k.line_spacing;
    return (later.height - earlier.height) / run + float(earlier.position + later.position);
  }
  HOST_DEVICE void operator()(int64_t line) const {
    const int64_t step = k.line_stride;
    const int64_t first = first_voxel + line / step * step * k.line_length + line % step;
    float* squares = k.squares + first;
    Parabola* kept = k.envelopes + first;
    int top = -1;
    for (int i = 0; i < k.line_length; ++i) {
      const Parabola next{i, squares[i * step]};
      if (next.height == INFINITY) continue;
      while (top > 0 && crossing(kept[top * step], next) <=
                            crossing(kept[(top - 1) * step], kept[top * step])) {
        --top;
      }
      kept[++top * step] = next;
    }
    for (int i = k.line_length - 1; i >= 0 && top >= 0; --i) {
      while (top > 0 && height(kept[(top - 1) * step], i) <= height(kept[top * step], i)) --top;
      squares[i * step] = height(kept[top * step], i);
    }
  }
};

struct ScoreMaskWorker : WorkerBase<ScoreMaskPass> {
  using WorkerBase::WorkerBase;
  using Sum = DoubleSums<7>;

  HOST_DEVICE float distance(const float* squares, int64_t voxel) const {
    const int column = int(voxel) % k.size[2];
    float nearest = squares[voxel];
    for (int gap = 1; gap < k.size[2]; ++gap) {
      const float along = float(gap) * k.spacing[2] * float(gap) * k.spacing[2];
      if (along >= nearest) break;
      if (gap <= column) nearest = std::min(nearest, along + squares[voxel - gap]);
      if (column + gap < k.size[2]) nearest = std::min(nearest, along + squares[voxel + gap]);
    }
    return sqrtf(nearest);
  }
  HOST_DEVICE Sum operator()(int64_t voxel) const {
    const bool predicted = k.masks[0][voxel] > 0;
    const bool labelled = k.masks[1][voxel] > 0;
    if (!predicted && !labelled) return Sum::identity();
    const float* to_predicted = k.squares;
    const float* to_labelled = k.squares + volume(k.size);
    const bool first = to_predicted[voxel] == 0;
    const bool second = to_labelled[voxel] == 0;
    return {{double(predicted && labelled), double(predicted), double(labelled), double(first),
             first ? distance(to_labelled, voxel) : 0, double(second),
             second ? distance(to_predicted, voxel) : 0}};
  }
  HOST_DEVICE void finish(const Sum& total) const {
    const auto [both, predicted, labelled, first, from_first, second, from_second] = total.of;
    Float8 scores{};
    if (labelled > 0) {
      scores[MaskScore::kDice] = float(2 * both / (predicted + labelled));
      scores[MaskScore::kHasDice] = 1;
    }
    if (predicted + labelled > 0) {
      scores[MaskScore::kIou] = float(both / (predicted + labelled - both));
      scores[MaskScore::kHasIou] = 1;
    }
    if (predicted > 0 && labelled > 0) {
      scores[MaskScore::kAssd] = float(from_first / first + from_second / second) / 2;
      scores[MaskScore::kHasAssd] = 1;
    }
    scores[MaskScore::kCases] = 1;
    store8(k.scores, scores);
  }
};

template <class T>
void run(auto& on, const ScoreMask& k) {
  const int64_t voxels = volume(k.size);
  ScoreMaskPass pass{k, on.template scratch<float>(2 * voxels),
                     on.template scratch<ScoreMaskPass::Parabola>(2 * voxels)};
  map_planes<MarkSurfaceWorker>(on, pass, 2, voxels);
  for (const int axis : {0, 1}) {
    pass.line_length = k.size[axis];
    pass.line_stride = axis == 0 ? k.size[1] * k.size[2] : k.size[2];
    pass.line_spacing = k.spacing[axis];
    map_planes<EnvelopeWorker>(on, pass, 2, voxels / k.size[axis]);
  }
  reduce_planes<ScoreMaskWorker>(on, pass, 1, voxels);
}

}  // namespace ingot::kernels
