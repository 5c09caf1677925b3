// Cross-entropy, and nnU-Net's loss: that minus soft Dice, on each of several heads.
#pragma once

#include "engine/distributed/shard.h"
#include "engine/graph.h"

namespace ingot {

// What a network's outputs mean. Labels run from 0 to `label_count` - 1.
struct Targets {
  int label_count = 0;
  std::vector<std::vector<int>> labels_of_output;
  bool regions = false;    // outputs may overlap, and each has a sigmoid; otherwise 0 is background
  int ignored_label = -1;  // counts in no loss or metric

  // One for each label, under a softmax.
  static Targets classes(int count);

  int outputs() const { return int(labels_of_output.size()); }
  int first_foreground_output() const { return regions ? 0 : 1; }
};

// The mean over all voxels. Each label is a class.
Value cross_entropy_loss(Value logits, Value labels);
// With a `shard`, the logits are this rank's, and the result is that of the whole batch.
Value dice_ce_loss(Value logits, Value labels, const Targets& targets, bool batch_dice,
                   const Shard& shard = {});

// Halving from the full-size head down, with none for the coarsest unless it is alone. They sum
// to 1.
std::vector<double> deep_supervision_weights(int heads);

// `heads` run from full size down, and `labels` are full size.
Value deep_supervision_loss(std::span<const Value> heads, Value labels, const Targets& targets,
                            bool batch_dice, const Shard& shard = {});

// [samples, 3, outputs]: the voxels that are predicted rightly, predicted, and labelled.
Value overlap_counts(Value logits, Value labels, const Targets& targets, const Shard& shard = {});

}  // namespace ingot
