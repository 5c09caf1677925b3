// nnU-Net's sampling and augmentation, as part of a graph.
#pragma once

#include "engine/distributed/shard.h"
#include "models/data/patches.h"

namespace ingot {

// The probability of each transform, for one sample.
struct Augmentation {
  float rotation = 0;
  float scale = 0;
  float noise = 0;
  float blur = 0;
  float gain = 0;
  float contrast = 0;
  float low_resolution = 0;
  float inverted_gamma = 0;
  float gamma = 0;
  unsigned mirror_axes = 0;
  bool half_turns = true;  // a flat patch turns by any angle within its slices, and not just 30°
};

struct Sampling {
  uint64_t seed;
  Shard batch;
  Index3 patch;
  double foreground_share;
  std::vector<int16_t> opposite_labels;
  std::vector<uint8_t> masked_channels;  // are zeroed outside the scan's nonzero mask
  DType dtype;
};

// A patch this flat is rotated and scaled only within its slices.
bool augments_in_plane(const Index3& patch);
// The region that is cut for a patch, so that a rotation has something to bring in.
Index3 enlarged_patch(const Index3& patch);

// Gives float planes and their labels, as PatchStore::crop does.
using PatchCropper = std::function<Batch(const kernels::PatchParams&)>;

// Both give a network's input and its labels, which depend only on the seed, on the step and on
// each sample's place in the whole batch.
Batch training_batch(const PatchCropper& crop, Value step, const Sampling& sampling,
                     const Augmentation& augmentation);
Batch validation_batch(const PatchCropper& crop, const Sampling& sampling);

}  // namespace ingot
