// Builds AnimeDiffusion's conditioning images. See kernels/diffusion/hints.h. Each op takes a
// kernels::DiffusionSample for each sample, and the bytes of the images that those refer to.
#pragma once

#include "engine/ops/diffusion/sampler.h"
#include "kernels/diffusion/hints.h"

namespace ingot::ops {

inline TensorType diffusion_samples_type(int samples) {
  return {DType::u8, {samples, sizeof(kernels::DiffusionSample)}};
}

inline int sample_count(const TensorType& samples, const TensorType& bytes) {
  require(samples == diffusion_samples_type(samples.samples()) && bytes.dtype == DType::u8,
          "the inputs are not samples and bytes");
  return samples.samples();
}

inline kernels::DiffusionSampleWork sample_work(const Operand& y, const Operand& samples,
                                                const Operand& bytes) {
  return {y.type.samples(), y.type.shape[1], y.as<uint8_t>(),
          samples.as<kernels::DiffusionSample>(), bytes.as<uint8_t>()};
}

struct WarpReferences {
  static constexpr std::string_view name = "warp_references";
  int64_t max_pixels;  // in the largest image

  TensorType infer(const TensorType& samples, const TensorType& bytes) const {
    return {DType::u8, {sample_count(samples, bytes), max_pixels, kernels::kColours}};
  }
  Kernels lower(const Operand& y, const Operand& samples, const Operand& bytes) const {
    return {kernels::WarpReferences{sample_work(y, samples, bytes)}};
  }
};

struct XdogLines {
  static constexpr std::string_view name = "xdog_lines";
  int64_t max_pixels;

  TensorType infer(const TensorType& samples, const TensorType& bytes) const {
    return {DType::u8, {sample_count(samples, bytes), max_pixels, 1}};
  }
  Kernels lower(const Operand& y, const Operand& samples, const Operand& bytes) const {
    return {kernels::XdogLines{sample_work(y, samples, bytes)}};
  }
};

// Gives the hints, and the clean target images as its extra result. The last two inputs are the
// results of XdogLines and WarpReferences; pass `bytes` for either to use the stored image instead.
struct ResizePairs {
  static constexpr std::string_view name = "resize_pairs";
  int size;

  TensorType infer(const TensorType& samples, const TensorType& bytes,
                   const auto&... /*rest*/) const {
    return hints_for(pictures_type(sample_count(samples, bytes), size, size));
  }
  Kernels lower(const Operand& y, const Operand& samples, const Operand& bytes,
                const Operand& lines, const Operand& references) const {
    int64_t max_pixels = 0;
    const auto made = [&](const Operand& input) -> const uint8_t* {
      if (input.data == bytes.data) return nullptr;
      max_pixels = input.type.shape[1];
      return input.as<uint8_t>();
    };
    const uint8_t* drawn = made(lines);
    const uint8_t* warped = made(references);
    return {kernels::ResizePairs{y.type.samples(), size, max_pixels, y.floats(), y.extra_floats(),
                                 samples.as<kernels::DiffusionSample>(), bytes.as<uint8_t>(), drawn,
                                 warped}};
  }
};

}  // namespace ingot::ops
