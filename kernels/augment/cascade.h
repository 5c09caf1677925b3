// What the second stage of nnU-Net's cascade does to the first stage's labels: it damages them, so
// that the network learns not to trust them, and then takes them as one-hot channels.
#pragma once

#include "kernels/core/interpolation.h"
#include "kernels/core/random.h"
#include "kernels/core/skeletons.h"
#include "kernels/core/union_find.h"

namespace ingot::kernels {

struct PreviousStageParams {
  Use transform;      // morphology or component_removal
  float probability;  // for each sample; each of its classes then has one half
  uint64_t seed;
  int classes;           // without the background
  int first_sample = 0;  // this rank's first sample in the global batch
};

// Works in place. `morphology` dilates, erodes, closes or opens a class by a ball, and what it adds
// replaces other classes. `component_removal` clears one small 26-connected component of a class.
struct AugmentPreviousStage {
  static constexpr std::string_view name = "augment_previous_stage";
  PreviousStageParams params;
  int samples;
  Index3 size;
  int16_t* labels;
  const int64_t* step;

  // Part 0 is the sample's own stream, and each class has the part of its label.
  HOST_DEVICE Random stream(int sample, int part) const {
    return {params.seed, *step, params.first_sample + sample, params.transform, part};
  }
};

// An erosion is a dilation of the complement, and a dilation is a threshold on the squared distance
// to the mask, which takes one pass along each axis.
struct MorphologyPass : AugmentPreviousStage {
  static constexpr int kLargestRadius = 8;
  uint8_t* from;
  uint8_t* to;
  int turn = 0;   // the classes take turns, from a random one on and in a random direction
  int phase = 0;  // a closing or an opening has two
  int axis = 0;
};

struct MorphologyWorker {
  static constexpr int kFar = UINT8_MAX;
  const MorphologyPass& k;
  int64_t first;
  int label;
  float radius;
  bool dilates, is_last, active;

  HOST_DEVICE MorphologyWorker(const MorphologyPass& pass, int sample)
      : k(pass), first(sample * volume(k.size)) {
    Random of_sample = k.stream(sample, 0);
    active = of_sample.chance(k.params.probability);
    const int start = of_sample.below(k.params.classes);
    label = 1 + (start + (of_sample.chance(0.5F) ? k.turn : k.params.classes - k.turn)) %
                    k.params.classes;
    Random of_class = k.stream(sample, label);
    active = of_class.chance(0.5F) && active;
    const int operation = of_class.below(4);  // dilation, erosion, closing or opening
    // scikit-image's ball, which nnU-Net uses, rounds its diameter down to whole voxels.
    radius = float(int(2 * of_class.uniform(1, MorphologyPass::kLargestRadius))) / 2;
    dilates = operation % 2 == k.phase;
    is_last = operation / 2 == k.phase;
    active = active && k.phase <= operation / 2;
  }
  HOST_DEVICE int squared_distance(int64_t i) const {
    if (k.axis > 0) return k.from[i];
    const bool inside = k.phase == 0 ? k.labels[i] == label : k.from[i] != 0;
    return inside == dilates ? 0 : kFar;
  }
  HOST_DEVICE void operator()(int64_t voxel) const {
    const Line line(k.size, k.axis, voxel);
    const int end = std::min(line.at + int(radius) + 1, line.length);
    int nearest = kFar;
    for (int at = std::max(line.at - int(radius), 0); at < end; ++at) {
      nearest = std::min(
          nearest, squared_distance(first + line.voxel(at)) + (at - line.at) * (at - line.at));
    }
    const bool inside = (float(nearest) <= radius * radius) == dilates;
    if (k.axis < 2 || !is_last) {
      k.to[first + voxel] = uint8_t(k.axis < 2 ? nearest : int(inside));
    } else if (inside || k.labels[first + voxel] == label) {
      k.labels[first + voxel] = int16_t(inside ? label : 0);
    }
  }
};

struct ComponentPass : AugmentPreviousStage {
  static constexpr float kLargestShare = 0.15F;  // of the patch, for a component that is removed
  enum class Stage : uint8_t { clear, link, measure, choose, remove };
  struct Voxel {
    int parent, members;
  };

  Voxel* voxels;
  int* lowest_keys;  // [samples, classes + 1]; a class loses its component with the lowest key
};

template <ComponentPass::Stage Stage>
struct ComponentWorker {
  const ComponentPass& k;
  int sample;
  int16_t* labels;
  UnionFind<ComponentPass::Voxel> components;
  int* lowest_keys;
  bool active;

  HOST_DEVICE ComponentWorker(const ComponentPass& pass, int plane)
      : k(pass),
        sample(plane),
        labels(k.labels + sample * volume(k.size)),
        components{k.voxels + sample * volume(k.size)},
        lowest_keys(k.lowest_keys + int64_t{sample} * (k.params.classes + 1)),
        active(k.stream(sample, 0).chance(k.params.probability)) {}

  // Returns a random key, or INT32_MAX for a component that must stay.
  HOST_DEVICE int key_of(int root, int label) const {
    Random of_class = k.stream(sample, label);
    const bool is_small = float(components.nodes[root].members) <
                          ComponentPass::kLargestShare * float(volume(k.size));
    return of_class.chance(0.5F) && is_small ? int(of_class.words_at(root)[0] >> 2) : INT32_MAX;
  }
  HOST_DEVICE void link(int voxel) const {
    const Index3 at = unflatten(voxel, k.size);
    for (int earlier = 0; earlier < 13; ++earlier) {
      const Index3 other{at[0] + earlier / 9 - 1, at[1] + earlier / 3 % 3 - 1,
                         at[2] + earlier % 3 - 1};
      if (contains(k.size, other) && labels[flatten(other, k.size)] == labels[voxel])
        components.unite(voxel, int(flatten(other, k.size)));
    }
  }
  HOST_DEVICE void operator()(int64_t item) const {
    const int voxel = int(item);
    if constexpr (Stage == ComponentPass::Stage::clear) {
      if (voxel < volume(k.size)) components.nodes[voxel] = {voxel, 0};
      if (voxel <= k.params.classes) lowest_keys[voxel] = INT32_MAX;
    } else if (const int label = labels[voxel]; label > 0) {
      if constexpr (Stage == ComponentPass::Stage::link) {
        link(voxel);
      } else if constexpr (Stage == ComponentPass::Stage::measure) {
        atomic_add(components.nodes[components.root(voxel)].members, 1);
      } else if constexpr (Stage == ComponentPass::Stage::choose) {
        if (components.parent(voxel) == voxel) atomic_min(lowest_keys[label], key_of(voxel, label));
      } else if (lowest_keys[label] != INT32_MAX &&
                 lowest_keys[label] == key_of(components.root(voxel), label)) {
        labels[voxel] = 0;
      }
    }
  }
};

void apply_morphology(auto& on, const AugmentPreviousStage& k) {
  const int64_t voxels = volume(k.size);
  MorphologyPass pass{k, on.template scratch<uint8_t>(k.samples * voxels),
                      on.template scratch<uint8_t>(k.samples * voxels)};
  for (; pass.turn < k.params.classes; ++pass.turn) {
    for (pass.phase = 0; pass.phase < 2; ++pass.phase) {
      for (pass.axis = 0; pass.axis < 3; ++pass.axis, std::swap(pass.from, pass.to))
        map_planes<MorphologyWorker>(on, pass, k.samples, voxels);
    }
  }
}

void remove_components(auto& on, const AugmentPreviousStage& k) {
  using Stage = ComponentPass::Stage;
  const int64_t voxels = volume(k.size);
  const int64_t labels = k.params.classes + 1;
  const ComponentPass pass{k, on.template scratch<ComponentPass::Voxel>(k.samples * voxels),
                           on.template scratch<int>(k.samples * labels)};
  map_planes<ComponentWorker<Stage::clear>>(on, pass, k.samples, std::max(voxels, labels));
  map_planes<ComponentWorker<Stage::link>>(on, pass, k.samples, voxels);
  map_planes<ComponentWorker<Stage::measure>>(on, pass, k.samples, voxels);
  map_planes<ComponentWorker<Stage::choose>>(on, pass, k.samples, voxels);
  map_planes<ComponentWorker<Stage::remove>>(on, pass, k.samples, voxels);
}

template <class T>
void run(auto& on, const AugmentPreviousStage& k) {
  k.params.transform == Use::morphology ? apply_morphology(on, k) : remove_components(on, k);
}

// Channel c of y is 1 where the label is c + 1. No label may be above the channels.
struct OneHot {
  static constexpr std::string_view name = "one_hot";
  DType dtype;
  Extent extent;
  Rows y;
  const int16_t* labels;
};

template <class T>
struct OneHotWorker : WorkerBase<OneHot> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE int load(int64_t row) const { return k.labels[row]; }
  HOST_DEVICE void store(int64_t row, int label) const {
    Float8 values;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) values[i] = label == channel + i + 1 ? 1 : 0;
    Column<T>(k.y, channel).store(row, values);
  }
};

template <class T>
void run(auto& on, const OneHot& k) {
  map_channels<OneHotWorker<T>>(on, k, k.extent);
}

}  // namespace ingot::kernels
