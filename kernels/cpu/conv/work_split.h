// Cuts a convolution's work into jobs. Splitting a *sum* changes its rounding, so that depends on
// the shape alone. Splitting the channels of a *result* does not, and so suits the thread count.
#pragma once

#include "kernels/cpu/conv/operands.h"

namespace ingot::cpu {

// Returns how many of `columns` each job should take, when each such group has `jobs` jobs. It is a
// multiple of `unit`, and at most `most`. A job also costs as much as `overhead` more columns.
int columns_per_job(int columns, int unit, int most, int overhead, int64_t jobs, int threads);

// wgrad sums over all voxels. They are cut into *slabs*, each with its own partial gradient.
class PartialGradients {
 public:
  // The voxels come in `blocks`. A slab needs `min_blocks` to pay for its partial gradient.
  PartialGradients(Skeletons& on, const Convolution& k, int64_t blocks, int64_t min_blocks);

  int slabs() const { return slabs_; }
  Range blocks_of(int64_t slab) const { return even_part(blocks_, slabs_, slab); }
  // Returns how many of these outputs to compute. It leaves out the padding, but never just one
  // row, for which a compiler may choose not to use FMAs.
  int real_outputs(Range outputs) const {
    return std::min(outputs.end(), round_up(k_.outputs, 2)) - outputs.first;
  }
  // Returns the slab's gradient of one output's filter, at one tap. Jobs must write all of it.
  float* filter(int64_t slab, int output, int tap) const;
  // Adds rows of dy to the slab's bias gradient, if there is one.
  void add_to_bias(int64_t slab, Range outputs, const float* dy, int rows, int64_t pitch) const;
  // Adds up the slabs in order.
  void finish(Skeletons& on) const;

 private:
  const Convolution& k_;
  int64_t blocks_;
  int slabs_;
  float *filters_, *biases_;
};

}  // namespace ingot::cpu
