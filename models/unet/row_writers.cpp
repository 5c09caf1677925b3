#include "models/unet/row_writers.h"

#include <atomic>

namespace ingot::unet {
namespace {

constexpr size_t kMaxUnreleasedBytes = size_t{64} << 20;

// Turns [outputs, w] into probabilities along the outputs.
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

int64_t Placement::stride(int network_axis) const {
  return strides.steps[plan.transpose[network_axis]];
}

int64_t Placement::row_start(int slice, int row) const {
  return strides.at(box.first) + slice * stride(0) + row * stride(1);
}

RowWriter mask_writer(std::span<uint16_t> mask, const Placement& place,
                      const segmentation::LabelScheme& scheme) {
  const std::span<const int> values =
      scheme.targets.regions ? scheme.painted_values : scheme.values;
  return [mask, place, values](const LabelledRow& row) {
    int64_t at = place.row_start(row.slice, row.row);
    for (const int64_t stride = place.stride(2); const int16_t winner : row.winners) {
      if (winner == kernels::LabelRing::kUndefined) {
        refuse(
            "the network gave NaN for it. Either its values are unlike those in training, or "
            "training diverged");
      }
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
    std::vector<float> values(row.logits.begin(), row.logits.end());
    const int64_t width = std::ssize(values) / targets.outputs();
    if (targets.regions) {
      for (float& value : values) value = 1 / (1 + std::exp(-value));
    } else {
      softmax(values, width);
    }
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
