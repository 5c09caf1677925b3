#include "models/unet/row_writers.h"

#include <atomic>

namespace ingot::unet {
namespace {

constexpr size_t kMaxUnreleasedBytes = size_t{64} << 20;

// Applies softmax in place along the first axis of [outputs, width].
void softmax(std::span<float> values, size_t width) {
  for (size_t w = 0; w < width; ++w) {
    float highest = -INFINITY;
    float sum = 0;
    for (size_t i = w; i < values.size(); i += width) highest = std::max(highest, values[i]);
    for (size_t i = w; i < values.size(); i += width)
      sum += values[i] = std::exp(values[i] - highest);
    for (size_t i = w; i < values.size(); i += width) values[i] /= sum;
  }
}

}  // namespace

void check_defined(const LabelledRow& row) {
  if (std::ranges::count(row.winners, kernels::LabelRing::kUndefined) > 0)
    refuse(
        "the network gave NaN for it. Either its values are unlike those in training, or training "
        "diverged");
}

std::vector<float> probabilities_of(const LabelledRow& row, bool regions) {
  std::vector<float> values(row.logits.begin(), row.logits.end());
  if (regions) {
    for (float& value : values) value = 1 / (1 + std::exp(-value));
  } else {
    softmax(values, row.winners.size());
  }
  return values;
}

RowWriter mask_writer(std::span<uint16_t> mask, const Placement& place,
                      const segmentation::LabelScheme& scheme) {
  return [mask, place, values = scheme.mask_values()](const LabelledRow& row) {
    check_defined(row);
    int64_t at = place.row_start(row.slice, row.row);
    for (const int64_t stride = place.stride(2); const int16_t winner : row.winners) {
      mask[std::exchange(at, at + stride)] =
          winner == kernels::LabelRing::kNoRegion ? 0 : uint16_t(values[winner]);
    }
  };
}

RowWriter probability_writer(const ProbabilityPlanes& planes, const Placement& place,
                             const Targets& targets) {
  if (!targets.regions) std::ranges::fill(planes.values.first(volume(planes.grid.size)), 1.F);
  planes.file.release();
  return [planes, place, &targets,
          unreleased = std::make_shared<std::atomic<size_t>>()](const LabelledRow& row) {
    const std::vector<float> values = probabilities_of(row, targets.regions);
    const int64_t width = std::ssize(row.winners);
    const int64_t stride = place.stride(2);
    for (int output = 0; output < targets.outputs(); ++output) {
      float* to =
          &planes.values[output * volume(planes.grid.size) + place.row_start(row.slice, row.row)];
      for (int64_t w = 0; w < width; ++w) to[w * stride] = values[output * width + w];
    }
    if (unreleased->fetch_add(row.logits.size_bytes()) < kMaxUnreleasedBytes) return;
    *unreleased = 0;
    planes.file.release();
  };
}

}  // namespace ingot::unet
