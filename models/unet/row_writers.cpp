#include "models/unet/row_writers.h"

#include <atomic>

#include "io/text.h"
#include "kernels/cpu/cpu_device.h"

namespace ingot::unet {
namespace {

constexpr size_t kMaxUnreleasedBytes = size_t{64} << 20;
constexpr int kCertain = UINT16_MAX;  // a probability of 1 in MeanProbabilities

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

void check_defined(const LabelledRow& row) {
  if (std::ranges::count(row.winners, kernels::LabelRing::kUndefined) > 0)
    refuse(
        "the network gave NaN for it. Either its values are unlike those in training, or training "
        "diverged");
}

// Returns [outputs, width].
std::vector<float> probabilities_of(const LabelledRow& row, bool regions) {
  std::vector<float> values(row.logits.begin(), row.logits.end());
  if (regions) {
    for (float& value : values) value = 1 / (1 + std::exp(-value));
  } else {
    softmax(values, row.winners.size());
  }
  return values;
}

}  // namespace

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

MeanProbabilities::MeanProbabilities(const Geometry& grid, const Targets& targets, int models,
                                     const HostBudget& budget)
    : grid_(grid), outputs_(targets.outputs()), regions_(targets.regions), models_(models) {
  const size_t count = volume(grid.size) * outputs_;
  const size_t needed = count * sizeof(uint16_t);
  budget.check("averaging its probabilities", needed);
  if (needed > cpu::available_memory()) {
    refuse(InputError::Cause::memory,
           "averaging its probabilities needs {} of host memory, more than is free. Crop it, or "
           "use one model",
           format_bytes(double(needed)));
  }
  sums_.resize(count);
}

RowWriter MeanProbabilities::writer(const Placement& place) {
  const int share = kCertain / models_;  // rounded down, so that the sum fits
  return [this, place, share](const LabelledRow& row) {
    check_defined(row);
    const std::vector<float> values = probabilities_of(row, regions_);
    const int64_t width = std::ssize(row.winners);
    for (int64_t w = 0; w < width; ++w) {
      uint16_t* const sums =
          &sums_[(place.row_start(row.slice, row.row) + w * place.stride(2)) * outputs_];
      for (int output = 0; output < outputs_; ++output)
        sums[output] += uint16_t(std::nearbyint(values[output * width + w] * float(share)));
    }
  };
}

void MeanProbabilities::copy_to(const ProbabilityPlanes& planes) const {
  const Strides strides(grid_, planes.grid);
  const int64_t voxels = volume(grid_.size);
  const int certain = kCertain - kCertain % models_;
  for (int output = 0; output < outputs_; ++output) {
    for (int64_t i = 0; i < voxels; ++i) {
      const auto sums = std::span(sums_).subspan(i * outputs_, outputs_);
      const bool is_outside = output == 0 && !regions_ && std::ranges::max(sums) == 0;
      planes.values[output * voxels + strides.at(unflatten(i, grid_.size))] =
          is_outside ? 1 : float(sums[output]) / float(certain);
    }
    planes.file.release();
  }
}

std::vector<uint16_t> MeanProbabilities::mask_of(std::span<const MeanProbabilities* const> all,
                                                 const segmentation::LabelScheme& scheme) {
  const int outputs = scheme.targets.outputs();
  const std::span<const int> values = scheme.mask_values();
  std::vector<uint16_t> mask(volume(all[0]->grid_.size));
  for (size_t i = 0; i < mask.size(); ++i) {
    int to_beat = scheme.targets.regions ? kCertain * int(all.size()) / 2 : 0;
    for (int output = 0; output < outputs; ++output) {
      int sum = 0;
      for (const MeanProbabilities* one : all) sum += one->sums_[i * outputs + output];
      if (sum <= to_beat) continue;
      mask[i] = uint16_t(values[output]);
      if (!scheme.targets.regions) to_beat = sum;
    }
  }
  return mask;
}

}  // namespace ingot::unet
