// Builds MonoUNI's input batch and its targets from the frames and labels on the device.
#pragma once

#include "engine/ops/detection/objects.h"

namespace ingot::ops {

inline TensorType frame_samples_type(int64_t count) {
  return records_type<kernels::FrameSample>(DType::u8, {count});
}

// Makes the network's input. The extra result is each sample's kernels::View.
struct WarpFrames {
  static constexpr std::string_view name = "warp_frames";
  DType dtype;
  int height, width;

  TensorType infer(const TensorType& frame_samples, const TensorType& bytes) const {
    require(
        frame_samples == frame_samples_type(frame_samples.samples()) && bytes.dtype == DType::u8,
        "the inputs are not frame samples and bytes");
    return TensorType::activation(dtype, frame_samples.samples(), {1, height, width}, 3);
  }
  Kernels lower(const Operand& y, const Operand& frame_samples, const Operand& bytes) const {
    return {kernels::WarpFrames{dtype, y.type.samples(), height, width, y.data,
                                reinterpret_cast<kernels::View*>(y.extra[0]),
                                frame_samples.as<kernels::FrameSample>(), bytes.as<uint8_t>()}};
  }
};

// Assigns each sample's objects to slots, and gives their targets. The extra result is the slots.
struct PlaceObjects {
  static constexpr std::string_view name = "place_objects";
  kernels::TargetParams params;

  TensorType infer(const TensorType& frame_samples, const TensorType& /*objects*/) const {
    require(frame_samples == frame_samples_type(params.grid.samples),
            "each sample needs a FrameSample");
    return slot_targets_type(params.grid);
  }
  Kernels lower(const Operand& y, const Operand& frame_samples, const Operand& objects) const {
    return {kernels::PlaceObjects{
        params, y.as<kernels::SlotTarget>(), reinterpret_cast<kernels::Slot*>(y.extra[0]),
        frame_samples.as<kernels::FrameSample>(), objects.as<kernels::RoadObject>()}};
  }
};

struct HeatmapTargets {
  static constexpr std::string_view name = "heatmap_targets";
  kernels::SlotGrid grid;
  int classes;

  TensorType infer(const TensorType& targets) const {
    require(targets == slot_targets_type(grid), "the targets do not fit the slots");
    return TensorType::activation(DType::f32, grid.samples, {1, grid.height, grid.width}, classes);
  }
  Kernels lower(const Operand& y, const Operand& targets) const {
    return {
        kernels::HeatmapTargets{grid, y.type.pitch(), y.rows(), targets.as<kernels::SlotTarget>()}};
  }
};

// Takes the result of PlaceObjects, its two inputs, and the frames' bytes.
struct DepthTargets {
  static constexpr std::string_view name = "depth_targets";
  kernels::TargetParams params;

  TensorType infer(const TensorType& targets, const auto&... /*rest*/) const {
    require(targets == slot_targets_type(params.grid), "the targets do not fit the slots");
    return depth_targets_type(params.grid, params.bins.count);
  }
  Kernels lower(const Operand& y, const Operand& targets, const Operand& frame_samples,
                const Operand& objects, const Operand& bytes) const {
    return {kernels::DepthTargets{params, y.as<kernels::DepthTarget>(),
                                  targets.as<kernels::SlotTarget>(),
                                  frame_samples.as<kernels::FrameSample>(),
                                  objects.as<kernels::RoadObject>(), bytes.as<uint8_t>()}};
  }
};

}  // namespace ingot::ops
