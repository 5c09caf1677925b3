// Builds a batch of face crops and its targets on the device.
#pragma once

#include "engine/ops/landmarks/heat_maps.h"
#include "kernels/landmarks/landmark_maps.h"

namespace ingot::ops {

inline TensorType crops_type(int samples, int size) {
  return {DType::u8, {samples, size, size, 3}};
}

// Draws each sample's augmentation from the step counter and its kernels::StoredFace.
struct SampleFaces {
  static constexpr std::string_view name = "sample_faces";
  kernels::FaceParams params;

  TensorType infer(const TensorType& /*step*/, const TensorType& faces) const {
    return {DType::u8,
            {int64_t(faces.bytes() / sizeof(kernels::StoredFace)), sizeof(kernels::FaceSample)}};
  }
  Kernels lower(const Operand& y, const Operand& step, const Operand& faces) const {
    return {kernels::SampleFaces{params, y.type.samples(), y.as<kernels::FaceSample>(),
                                 step.as<int64_t>(), faces.as<kernels::StoredFace>()}};
  }
};

struct WarpFaces {
  static constexpr std::string_view name = "warp_faces";
  int size;

  TensorType infer(const TensorType& samples, const TensorType& /*faces*/,
                   const TensorType& /*pixels*/) const {
    return crops_type(samples.samples(), size);
  }
  Kernels lower(const Operand& y, const Operand& samples, const Operand& faces,
                const Operand& pixels) const {
    return {kernels::WarpFaces{y.type.samples(), size, y.as<uint8_t>(),
                               samples.as<kernels::FaceSample>(), faces.as<kernels::StoredFace>(),
                               pixels.as<uint8_t>()}};
  }
};

// Turns crops into the network's input. In training, the optional second input is the result of
// SampleFaces, whose colour augmentation is applied first.
struct ColourFaces {
  static constexpr std::string_view name = "colour_faces";
  static constexpr OpTraits traits{.strided = true};
  DType dtype;

  TensorType infer(const TensorType& crops, const auto&... /*samples*/) const {
    const auto size = int(crops.shape.at(1));
    require(crops == crops_type(crops.samples(), size), "the input is not square crops");
    return TensorType::activation(dtype, crops.samples(), {1, size, size}, 3);
  }
  Kernels lower(const Operand& y, const Operand& crops, const Operand& samples = {}) const {
    return {kernels::ColourFaces{dtype, y.type.samples(), y.type.size()[1], y.rows(),
                                 crops.as<uint8_t>(), samples.as<kernels::FaceSample>()}};
  }
};

// Gives the augmented landmarks in crop pixels. The extra result has them in [-1, 1], for the loss.
struct PlaceLandmarks {
  static constexpr std::string_view name = "place_landmarks";
  int size;

  TensorType infer(const TensorType& samples, const TensorType& /*landmarks*/,
                   const TensorType& opposite) const {
    return landmarks_type(samples.samples(), opposite.channels());
  }
  Kernels lower(const Operand& y, const Operand& samples, const Operand& landmarks,
                const Operand& opposite) const {
    return {kernels::PlaceLandmarks{y.type.samples(), y.type.channels(), size, y.floats(),
                                    y.extra_floats(), samples.as<kernels::FaceSample>(),
                                    landmarks.as<kernels::Point2>(), opposite.as<int32_t>()}};
  }
};

inline TensorType maps_type(int samples, int crop_size, int channels) {
  require(crop_size % kernels::kCropPerMap == 0, "the crop is not a whole number of map pixels");
  const int size = crop_size / kernels::kCropPerMap;
  return TensorType::activation(DType::f32, samples, {1, size, size}, channels);
}

struct PointMaps {
  static constexpr std::string_view name = "point_maps";
  int size;  // of the crop

  TensorType infer(const TensorType& landmarks) const {
    return maps_type(landmarks.samples(), size, landmarks.channels());
  }
  Kernels lower(const Operand& y, const Operand& landmarks) const {
    return {kernels::PointMaps{
        y.type.extent(), y.rows(), {size, y.type.channels(), landmarks.floats()}}};
  }
};

struct EdgeMaps {
  static constexpr std::string_view name = "edge_maps";
  int size;  // of the crop

  TensorType infer(const TensorType& landmarks, const TensorType& starts,
                   const TensorType& /*knots*/) const {
    return maps_type(landmarks.samples(), size, starts.channels() - 1);
  }
  Kernels lower(const Operand& y, const Operand& landmarks, const Operand& starts,
                const Operand& knots) const {
    return {kernels::EdgeMaps{y.type.samples(),
                              y.type.channels(),
                              knots.type.channels(),
                              y.rows(),
                              {size, landmarks.type.channels(), landmarks.floats()},
                              starts.as<int32_t>(),
                              knots.as<int32_t>()}};
  }
};

}  // namespace ingot::ops
