// A filter as the right-hand side of a GEMM, cut into the panels that the microkernel reads.
#pragma once

#include "kernels/cpu/conv/patches.h"

namespace ingot::cpu {

class PackedFilter {
 public:
  static constexpr int kDepth = 288;  // of one GEMM, so that a panel stays in L1
  static constexpr int kPatchPitch = kDepth + 16;

  // Packs the given taps of the filter into scratch memory.
  PackedFilter(Skeletons& on, const Convolution& k, std::span<const Phase::Tap> taps);

  const std::vector<PatchPart>& parts() const { return parts_; }
  // Multiplies that part of some patches. `results` starts at a panel.
  void multiply(size_t part, const float* patches, int rows, Range results, float* sums,
                int64_t pitch, bool accumulates) const;

 private:
  float* panel_at(size_t part, int result) const;

  const Microkernels& simd_;
  int channels_, results_, width_;
  std::vector<PatchPart> parts_;
  float* values_;  // [part, panel, depth, width]
};

}  // namespace ingot::cpu
