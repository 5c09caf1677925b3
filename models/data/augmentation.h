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
  float morphology = 0;  // this and the next damage the labels of a cascade's first stage
  float component_removal = 0;
  unsigned mirror_axes = 0;
  bool half_turns = true;  // a flat patch rotates in plane by up to 180°, and not just 30°
};

struct Sampling {
  uint64_t seed;
  Shard batch;
  Index3 patch;
  double foreground_share;
  std::vector<int16_t> opposite_labels;
  std::vector<uint8_t> masked_channels;  // flags the channels to zero outside the nonzero mask
  DType dtype;
  bool planar = false;       // the network is 2D
  int previous_classes = 0;  // the one-hot channels that follow the image in a cascade
};

// Returns the size of the region that is cropped for a patch. It is larger than the patch, so that
// rotation and scaling bring in real voxels.
Index3 enlarged_patch(const Index3& patch, bool planar = false);

// Returns channels-first float images and their labels, as PatchStore::crop does.
using PatchCropper = std::function<Batch(const kernels::PatchParams&)>;

// Both functions return a network's input and its labels. These depend only on the seed, the step
// and each sample's index in the global batch.
Batch training_batch(const PatchCropper& crop, Value step, const Sampling& sampling,
                     const Augmentation& augmentation);
Batch validation_batch(const PatchCropper& crop, const Sampling& sampling);

}  // namespace ingot
