// Simulated clicks and their geodesic distance maps, for one sample at a time. See
// kernels/segmentation/clicks.h and kernels/segmentation/geodesic.h.
#pragma once

#include "engine/ops/augment/whole_volume.h"
#include "kernels/segmentation/clicks.h"
#include "kernels/segmentation/geodesic.h"

namespace ingot::ops {

// The type of two click masks: the foreground's, and then the background's.
inline TensorType clicks_type(const Index3& size) {
  return {DType::u8, {2, size[0], size[1], size[2]}};
}

struct SimulateClicks {
  static constexpr std::string_view name = "simulate_clicks";
  kernels::ClickParams params;

  TensorType infer(const TensorType& proposal, const TensorType& labels,
                   const TensorType& key) const {
    require(proposal == labels && key == key_type(), "it needs two masks of one size, and a key");
    require(params.smallest_error > 0 && params.pixels_per_click > 0,
            "its parameters are not positive");
    return clicks_type(mask_size(labels));
  }
  Kernels lower(const Operand& y, const Operand& proposal, const Operand& labels,
                const Operand& key) const {
    return {kernels::CopyBytes{y.data, nullptr, y.type.bytes()},
            kernels::SimulateClicks{params, y.type.size(), y.as<uint8_t>(), proposal.as<int16_t>(),
                                    labels.as<int16_t>(), key.as<kernels::SampleKey>()}};
  }
};

struct Geodesic {
  static constexpr std::string_view name = "geodesic";
  kernels::GeodesicParams params;

  TensorType infer(const TensorType& image, const TensorType& sources) const {
    require(sources.dtype == DType::u8 && image == planes_type(1, 1, sources.size()),
            "the sources do not fit the image");
    return planes_type(1, sources.samples(), sources.size());
  }
  Kernels lower(const Operand& y, const Operand& image, const Operand& sources) const {
    return {kernels::Geodesic{params, sources.type.samples(), sources.type.size(), y.floats(),
                              image.floats(), sources.as<uint8_t>()}};
  }
};

struct RefinementInput {
  static constexpr std::string_view name = "refinement_input";
  DType dtype;

  TensorType infer(const TensorType& image, const TensorType& proposal,
                   const TensorType& maps) const {
    const Index3 size = mask_size(proposal);
    require(image == planes_type(1, 1, size) && maps == planes_type(1, 2, size),
            "the image and the two maps do not fit the proposal");
    return TensorType::activation(dtype, 1, size, 4);
  }
  Kernels lower(const Operand& y, const Operand& image, const Operand& proposal,
                const Operand& maps) const {
    return {kernels::RefinementInput{dtype, volume(y.type.size()), y.data, image.floats(),
                                     proposal.as<int16_t>(), maps.floats()}};
  }
};

}  // namespace ingot::ops
