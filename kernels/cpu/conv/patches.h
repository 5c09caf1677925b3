// im2col for a few voxels at a time. A voxel's *patch* is the source's channels under each tap of
// the filter, and is one row of a GEMM.
#pragma once

#include "kernels/cpu/conv/operands.h"

namespace ingot::cpu {

// The rows of one GEMM: few enough to stay in L2, and a multiple of the register tile.
constexpr int kPatchRows = 96;

// The voxels of the result that use the same taps: every `step`-th from `first`. Only a strided
// dgrad has more than one phase, and so it multiplies no zeros.
struct Phase {
  struct Tap {
    int index;     // in the filter
    Index3 shift;  // the phase's voxel i reads the source at i * stride + shift
  };

  Index3 first, step, count;
  Index3 stride;
  std::vector<Tap> taps = {};
};

// For wgrad, returns the forward pass's.
std::vector<Phase> phases_of(const Convolution& k);

// A part of a patch that fits in cache: several whole taps, or some channels of one.
struct PatchPart {
  Range taps, channels;

  int depth() const { return taps.count * channels.count; }
};

// Cuts patches into parts of at most `depth` values, a multiple of kChannelPack.
std::vector<PatchPart> patch_parts(int taps, int channels, int depth);

// Up to kPatchRows consecutive voxels of a phase.
class PatchRows {
 public:
  PatchRows(const Phase& phase, const Index3& source_size, const Index3& result_size, int64_t first,
            int count);

  Voxels results() const { return std::span(results_).first(count_); }
  // Writes a row for each voxel. Up to a pack past `part.depth()` may be overwritten.
  void gather(const Activation& source, const PatchPart& part, float* to, int64_t pitch) const;

 private:
  const Phase& phase_;
  int count_;
  std::array<std::array<int, kPatchRows>, 3> at_;  // in the source, before a tap's shift
  std::array<int64_t, kPatchRows> sources_, results_;
};

}  // namespace ingot::cpu
