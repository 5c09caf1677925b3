#include "models/unet/mean_probabilities.h"

#include "io/text.h"
#include "kernels/cpu/cpu_device.h"

namespace ingot::unet {
namespace {

constexpr int kCertain = UINT16_MAX;  // a probability of 1

}  // namespace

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
