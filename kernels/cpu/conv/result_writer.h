// Finishes the sums of a forward pass or dgrad while they are in cache: adds the fused pointwise
// terms, applies the epilogue, and stores them.
#pragma once

#include "kernels/cpu/conv/packed_filter.h"

namespace ingot::cpu {

class ResultWriter {
 public:
  ResultWriter(Skeletons& on, const Convolution& k);

  int64_t scratch_floats(int rows) const {
    return terms_.empty() ? 0 : int64_t{rows} * PackedFilter::kPatchPitch;
  }
  // `sums` has a row for each voxel, and is overwritten. Negative voxels are skipped.
  void write(Voxels voxels, Range channels, float* sums, int64_t pitch, float* scratch) const;

 private:
  struct Term {
    Activation source;
    PackedFilter filter;
  };

  void store(Voxels voxels, Range channels, const float* sums, int64_t pitch) const;
  void scatter_blocks(Voxels voxels, Range channels, const float* sums, int64_t pitch) const;

  Activation result_;
  kernels::Epilogue epilogue_;

  std::vector<Term> terms_;
};

}  // namespace ingot::cpu
