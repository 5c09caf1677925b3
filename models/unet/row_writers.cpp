#include "models/unet/row_writers.h"

#include <atomic>

namespace ingot::unet {
namespace {

constexpr size_t kMostUnreleasedBytes = size_t{64} << 20;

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
  return std::array<int64_t, 3>{int64_t{whole[1]} * whole[2], whole[2],
                                1}[plan.transpose[network_axis]];
}

int64_t Placement::row_start(int slice, int row) const {
  return flatten(box.first, whole) + slice * stride(0) + row * stride(1);
}

segmentation::RowWriter mask_writer(std::span<uint16_t> mask, const Placement& place,
                                    const segmentation::LabelScheme& scheme) {
  return [mask, place, &scheme](int slice, int row, std::span<const float> logits) {
    const bool regions = scheme.targets.regions;
    const size_t width = logits.size() / scheme.targets.outputs();
    std::vector<float> to_beat(width, regions ? 0 : -INFINITY);
    std::vector<int> winners(width);
    int undefined = 0;
    for (int output = 0; output < scheme.targets.outputs(); ++output) {
      const int value = regions ? scheme.painted_values[output] : scheme.values[output];
      for (size_t w = 0; w < width; ++w) {
        const float logit = logits[output * width + w];
        undefined |= int(std::isnan(logit));
        winners[w] = logit > to_beat[w] ? value : winners[w];
        to_beat[w] = regions ? 0 : std::max(logit, to_beat[w]);
      }
    }
    if (undefined != 0) {
      refuse(
          "the network gave NaN for it. Either its values are unlike those in training, or "
          "training diverged");
    }
    int64_t at = place.row_start(slice, row);
    for (const int64_t stride = place.stride(2); const int value : winners)
      mask[std::exchange(at, at + stride)] = uint16_t(value);
  };
}

segmentation::RowWriter probability_writer(const ProbabilityPlanes& planes, const Placement& place,
                                           const Targets& targets) {
  if (!targets.regions) std::ranges::fill(planes.values.first(volume(place.whole)), 1.F);
  planes.file.release();
  return [planes, place, &targets, unreleased = std::make_shared<std::atomic<size_t>>()](
             int slice, int row, std::span<const float> logits) {
    std::vector<float> values(logits.begin(), logits.end());
    const int64_t width = std::ssize(values) / targets.outputs();
    if (targets.regions) {
      for (float& value : values) value = 1 / (1 + std::exp(-value));
    } else {
      softmax(values, width);
    }
    const int64_t stride = place.stride(2);
    for (int output = 0; output < targets.outputs(); ++output) {
      float* to = &planes.values[output * volume(place.whole) + place.row_start(slice, row)];
      for (int64_t w = 0; w < width; ++w) to[w * stride] = values[output * width + w];
    }
    if (unreleased->fetch_add(logits.size_bytes()) < kMostUnreleasedBytes) return;
    *unreleased = 0;
    planes.file.release();
  };
}

}  // namespace ingot::unet
