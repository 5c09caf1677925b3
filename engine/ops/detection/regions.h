// Builds the input of MonoUNI's RoI heads from the predicted box of each slot.
#pragma once

#include "engine/ops/detection/slots.h"

namespace ingot::ops {

inline TensorType views_type(int samples) {
  return records_type<kernels::View>(DType::f32, {samples});
}

inline TensorType corners_type(int samples, int slots) {
  return records_type<kernels::Rectangle>(DType::f32, {samples, slots});
}

inline void check_regions(const kernels::SlotGrid& grid, const TensorType& boxes,
                          const TensorType& slots) {
  require(boxes == for_each_slot(boxes.dtype, grid, 1, kernels::RegionInputs::kChannels) &&
              slots == slots_type(grid.samples, grid.slots),
          "the boxes do not fit the slots");
}

inline kernels::RegionInputs region_inputs(const kernels::SlotGrid& grid, const Operand& boxes,
                                           const Operand& slots, const Operand& views = {}) {
  return {grid, slots.as<kernels::Slot>(), boxes.rows(), views.as<kernels::View>()};
}

struct RegionCorners {
  static constexpr std::string_view name = "region_corners";
  kernels::SlotGrid grid;

  TensorType infer(const TensorType& boxes, const TensorType& slots) const {
    check_regions(grid, boxes, slots);
    return corners_type(grid.samples, grid.slots);
  }
  Kernels lower(const Operand& y, const Operand& boxes, const Operand& slots) const {
    return {kernels::RegionCorners{boxes.type.dtype, region_inputs(grid, boxes, slots),
                                   y.as<kernels::Rectangle>()}};
  }
};

inline kernels::RoiAlign roi_align(const Operand& bins, const Operand& map,
                                   const Operand& corners) {
  return {map.type.dtype, slot_grid(map.type, corners.type), map.type.pitch(), bins.rows(),
          map.rows(),     corners.as<kernels::Rectangle>()};
}

// Takes (dy, corners), and an optional gradient to add to the result.
struct RoiAlignGrad {
  static constexpr std::string_view name = "roi_align_grad";
  static constexpr OpTraits traits{.strided = true};
  TensorType map;

  TensorType infer(const auto&... /*inputs*/) const { return map; }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& corners,
                const Operand& other = {}) const {
    return {kernels::RoiAlignGrad{roi_align(dy, dx, corners), other.rows()}};
  }
};

// The corners get no gradient.
struct RoiAlign {
  static constexpr std::string_view name = "roi_align";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& map, const TensorType& corners) const {
    const kernels::SlotGrid grid = slot_grid(map, corners);
    require(corners == corners_type(grid.samples, grid.slots), "the corners are not four floats");
    return for_each_slot(map.dtype, grid, kernels::kRegionSide, map.channels());
  }
  Grads backward(Value dy, Value map, Value corners) const {
    return {emit(RoiAlignGrad{map.type()}, dy, corners)};
  }
  Kernels lower(const Operand& y, const Operand& map, const Operand& corners) const {
    return {roi_align(y, map, corners)};
  }
};

// Takes (dy, boxes, slots, views).
struct RegionContextGrad {
  static constexpr std::string_view name = "region_context_grad";
  static constexpr OpTraits traits{.strided = true};
  kernels::RegionContext::Pass pass;
  kernels::SlotGrid grid;
  TensorType whole;

  TensorType infer(const TensorType& /*dy*/, const TensorType& boxes,
                   const auto&... /*rest*/) const {
    return pass == kernels::RegionContext::Pass::box_grad ? boxes : whole;
  }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& boxes, const Operand& slots,
                const Operand& views) const {
    return {kernels::RegionContext{pass, whole.dtype, region_inputs(grid, boxes, slots, views),
                                   whole.channels(), dy.type.pitch(), dy.rows(), dx.rows()}};
  }
};

struct RegionContext {
  static constexpr std::string_view name = "region_context";
  static constexpr OpTraits traits{.strided = true};
  kernels::SlotGrid grid;
  int classes;

  TensorType infer(const TensorType& whole, const TensorType& boxes, const TensorType& slots,
                   const TensorType& views) const {
    constexpr int kSide = kernels::kRegionSide;
    check_regions(grid, boxes, slots);
    require(whole == TensorType::activation(boxes.dtype, grid.samples, {1, kSide, kSide},
                                            whole.pitch()) &&
                views == views_type(grid.samples),
            "each sample needs one region of whole packs, and one view");
    return for_each_slot(whole.dtype, grid, kSide, whole.channels() + 2 + classes);
  }
  Grads backward(Value dy, Value whole, Value boxes, Value slots, Value views) const {
    using enum kernels::RegionContext::Pass;
    return {emit(RegionContextGrad{whole_grad, grid, whole.type()}, dy, boxes, slots, views),
            emit(RegionContextGrad{box_grad, grid, whole.type()}, dy, boxes, slots, views)};
  }
  Kernels lower(const Operand& y, const Operand& whole, const Operand& boxes, const Operand& slots,
                const Operand& views) const {
    return {kernels::RegionContext{kernels::RegionContext::Pass::forward, y.type.dtype,
                                   region_inputs(grid, boxes, slots, views), whole.type.channels(),
                                   y.type.pitch(), y.rows(), whole.rows()}};
  }
};

}  // namespace ingot::ops
