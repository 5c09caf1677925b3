// Cross-entropy, and nnU-Net's loss: cross-entropy minus soft Dice, with deep supervision.
#pragma once

#include "engine/distributed/shard.h"
#include "engine/graph.h"

namespace ingot {

// What a network's outputs mean. Labels run from 0 to `label_count` - 1.
struct Targets {
  int label_count = 0;
  std::vector<std::vector<int>> labels_of_output;
  bool regions = false;    // sigmoid outputs that may overlap; otherwise 0 is background
  int ignored_label = -1;  // excluded from every loss and metric

  // Returns targets with one softmax output for each label.
  static Targets classes(int count);

  int outputs() const { return int(labels_of_output.size()); }
  int first_foreground_output() const { return regions ? 0 : 1; }
};

struct DiceCeOptions {
  bool batch_dice = false;  // one ratio for the whole batch, and not one for each sample
  float dice = 1;           // the weights of the two terms
  float cross_entropy = 1;
  float smooth = 1e-5F;
  // These two need a softmax. The first is the share of each rank's voxels, the hardest ones, that
  // the cross-entropy covers.
  double top_k = 1;
  float label_smoothing = 0;
};

// The mean cross-entropy over all voxels, with each label as a class.
Value cross_entropy_loss(Value logits, Value labels);
// With a `shard`, the logits are this rank's, and the loss is that of the global batch.
Value dice_ce_loss(Value logits, Value labels, const Targets& targets, const DiceCeOptions& options,
                   const Shard& shard = {});

// Returns each head's weight. They halve from the full-size head down and sum to 1. The coarsest
// head gets 0, unless it is the only one.
std::vector<double> deep_supervision_weights(int heads);

// `heads` run from full size down, and `labels` are full size.
Value deep_supervision_loss(std::span<const Value> heads, Value labels, const Targets& targets,
                            const DiceCeOptions& options, const Shard& shard = {});

// Returns voxel counts as [samples, 3, outputs]: true positives, predicted, and labelled.
Value overlap_counts(Value logits, Value labels, const Targets& targets, const Shard& shard = {});

}  // namespace ingot
