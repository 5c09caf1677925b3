#include "kernels/cpu/conv/packed_filter.h"

namespace ingot::cpu {

PackedFilter::PackedFilter(Skeletons& on, const Convolution& k, std::span<const Phase::Tap> taps)
    : simd_(on.simd),
      channels_(Activation::source_of(k).channels),
      results_(Activation::result_of(k).padded_channels()),
      width_(std::min(simd_.panel, results_)),
      parts_(patch_parts(int(taps.size()), channels_, kDepth)),
      values_(on.scratch<float>(std::ssize(taps) * channels_ * round_up(results_, width_))) {
  if (on.measuring()) return;
  const int panels = ceil_div(results_, width_);
  const int job_panels = ceil_div(128, width_), jobs = ceil_div(panels, job_panels);
  on.pool.for_each(std::ssize(parts_) * jobs, [&](int64_t job) {
    const PatchPart& part = parts_[job / jobs];
    const Range own = Range{0, panels}.part(job % jobs, job_panels);
    for (int panel = own.first; panel < own.end(); ++panel) {
      const Range results = Range{0, results_}.part(panel, width_);
      float* to = panel_at(job / jobs, results.first);
      for (const Phase::Tap& tap : taps.subspan(part.taps.first, part.taps.count)) {
        pack_tap(k, tap.index, part.channels, results, to, width_);
        to += int64_t{part.channels.count} * width_;
      }
    }
  });
}

float* PackedFilter::panel_at(size_t part, int result) const {
  const PatchPart& own = parts_[part];
  const int64_t depth_before = int64_t{own.taps.first} * channels_ + own.channels.first;
  return values_ + depth_before * round_up(results_, width_) + int64_t{result} * own.depth();
}

void PackedFilter::multiply(size_t part, const float* patches, int rows, Range results, float* sums,
                            int64_t pitch, bool accumulates) const {
  const int depth = parts_[part].depth();
  simd_.gemm({.rows = rows,
              .columns = results.count,
              .depth = depth,
              .a = patches,
              .a_row = kPatchPitch,
              .b = panel_at(part, results.first),
              .b_row = width_,
              .b_panel = int64_t{depth} * width_,
              .c = sums,
              .c_row = pitch,
              .accumulates = accumulates});
}

}  // namespace ingot::cpu
