// MonoUNI's losses, and the decoding of its heads into objects.
#pragma once

#include "engine/ops/detection/regions.h"
#include "kernels/detection/decoding.h"
#include "kernels/detection/object_loss.h"

namespace ingot::ops {

// The type of a loss's partial sums: a one-voxel activation, so that several can be concatenated.
inline TensorType sums_type(int count) {
  return TensorType::activation(DType::f32, 1, {1, 1, 1}, count);
}

inline TensorType slot_targets_type(const kernels::SlotGrid& grid) {
  return records_type<kernels::SlotTarget>(DType::f32, {grid.samples, grid.slots});
}

inline TensorType depth_targets_type(const kernels::SlotGrid& grid, int bins) {
  return records_type<kernels::DepthTarget>(DType::f32,
                                            {grid.all_slots(), kernels::kRegionBins, bins});
}

inline Kernels focal_loss(const Operand& y, const Operand& logits, const Operand& targets,
                          const Operand& dy = {}) {
  return {kernels::FocalLoss{
      logits.type.dtype, logits.type.stored_elements() / kernels::kChannelPack,
      logits.type.channels(), y.data, logits.data, targets.floats(), dy.floats()}};
}

struct FocalLossGrad {
  static constexpr std::string_view name = "focal_loss_grad";
  static constexpr OpTraits traits{.in_place = true};

  TensorType infer(const TensorType& logits, const auto&... /*rest*/) const { return logits; }
  Kernels lower(const Operand& dx, const Operand& logits, const Operand& targets,
                const Operand& dy) const {
    return focal_loss(dx, logits, targets, dy);
  }
};

// Gives the sum of the loss, and the number of peaks in the targets.
struct FocalLoss {
  static constexpr std::string_view name = "focal_loss";

  TensorType infer(const TensorType& logits, const TensorType& targets) const {
    require(logits.is_activation() && targets == logits.with_dtype(DType::f32),
            "the targets do not fit the logits");
    return sums_type(kernels::FocalLoss::kCount);
  }
  Grads backward(Value dy, Value logits, Value targets) const {
    return {emit(FocalLossGrad{}, logits, targets, dy)};
  }
  Kernels lower(const Operand& y, const Operand& logits, const Operand& targets) const {
    return focal_loss(y, logits, targets);
  }
};

// The base of the ops whose inputs start with (depths, attributes, boxes, slots, views).
struct OnHeads {
  kernels::SlotGrid grid;
  kernels::DepthBins bins;

  void check(const TensorType& depths, const TensorType& attributes, const TensorType& boxes,
             const TensorType& slots, const TensorType& views) const {
    check_regions(grid, boxes, slots);
    require(depths == for_each_slot(boxes.dtype, grid, kernels::kRegionSide,
                                    kernels::DepthHeads::kCount * bins.count) &&
                attributes == for_each_slot(boxes.dtype, grid, 1,
                                            kernels::HeadChannels::kBins + 2 * bins.count) &&
                views == views_type(grid.samples),
            "the heads do not fit the slots and the bins");
  }
  kernels::HeadOutputs outputs(const Operand& depths, const Operand& attributes,
                               const Operand& boxes, const Operand& slots,
                               const Operand& views) const {
    return {region_inputs(grid, boxes, slots, views), bins, attributes.rows(), depths.rows()};
  }
  kernels::ObjectLoss loss(const Operand& sums, const Operand& targets,
                           const Operand& depth_targets, const Operand& depths,
                           const auto&... rest) const {
    return {depths.type.dtype, outputs(depths, rest...), targets.as<kernels::SlotTarget>(),
            depth_targets.as<kernels::DepthTarget>(), sums.floats()};
  }
};

// Gives the gradient of the depths. The extra results are those of the attributes and the boxes.
struct ObjectLossGrad : OnHeads {
  static constexpr std::string_view name = "object_loss_grad";

  TensorType infer(const TensorType& depths, const auto&... /*rest*/) const { return depths; }
  Kernels lower(const Operand& dx, const Operand& depths, const Operand& attributes,
                const Operand& boxes, const Operand& slots, const Operand& views,
                const Operand& targets, const Operand& depth_targets, const Operand& dy) const {
    return {kernels::ObjectLossGrad{
        loss(dy, targets, depth_targets, depths, attributes, boxes, slots, views), dx.data,
        dx.extra[0], dx.extra[1]}};
  }
};

struct ObjectLoss : OnHeads {
  static constexpr std::string_view name = "object_loss";

  TensorType infer(const TensorType& depths, const TensorType& attributes, const TensorType& boxes,
                   const TensorType& slots, const TensorType& views, const TensorType& targets,
                   const TensorType& depth_targets) const {
    check(depths, attributes, boxes, slots, views);
    require(
        targets == slot_targets_type(grid) && depth_targets == depth_targets_type(grid, bins.count),
        "the targets do not fit the slots");
    return sums_type(kernels::ObjectLoss::kCount);
  }
  Grads backward(Value dy, Value depths, Value attributes, Value boxes, Value slots, Value views,
                 Value targets, Value depth_targets) const {
    const Value first = emit(ObjectLossGrad{{grid, bins}}, depths, attributes, boxes, slots, views,
                             targets, depth_targets, dy);
    return {first, emit(ExtraResult{attributes.type(), 0}, first),
            emit(ExtraResult{boxes.type(), 1}, first)};
  }
  Kernels lower(const Operand& y, const Operand& depths, const Operand& attributes,
                const Operand& boxes, const Operand& slots, const Operand& views,
                const Operand& targets, const Operand& depth_targets) const {
    return {loss(y, targets, depth_targets, depths, attributes, boxes, slots, views)};
  }
};

struct WeighTermsGrad {
  static constexpr std::string_view name = "weigh_terms_grad";

  TensorType infer(const TensorType& sums, const auto&... /*rest*/) const { return sums; }
  Kernels lower(const Operand& dx, const Operand& sums, const Operand& weights,
                const Operand& dy) const {
    return {
        kernels::WeighTerms{dx.floats(), nullptr, sums.floats(), weights.floats(), dy.floats()}};
  }
};

// Turns the partial sums into the weighted total loss. The extra result is the separate terms.
struct WeighTerms {
  static constexpr std::string_view name = "weigh_terms";

  static TensorType weights_type() { return TensorType::vector(kernels::WeighTerms::kCount); }
  static TensorType terms_type() { return TensorType::vector(kernels::WeighTerms::kCount + 1); }

  TensorType infer(const TensorType& sums, const TensorType& weights) const {
    require(sums == sums_type(kernels::WeighTerms::kSums) && weights == weights_type(),
            "the sums and weights are not those of the seven terms");
    return TensorType::scalar();
  }
  Grads backward(Value dy, Value sums, Value weights) const {
    return {emit(WeighTermsGrad{}, sums, weights, dy)};
  }
  Kernels lower(const Operand& y, const Operand& sums, const Operand& weights) const {
    return {kernels::WeighTerms{y.floats(), y.extra_floats(), sums.floats(), weights.floats()}};
  }
};

struct DecodeObjects : OnHeads {
  static constexpr std::string_view name = "decode_objects";

  TensorType infer(const TensorType& depths, const TensorType& attributes, const TensorType& boxes,
                   const TensorType& slots, const TensorType& views, const TensorType& heat) const {
    check(depths, attributes, boxes, slots, views);
    require(heat == TensorType::activation(boxes.dtype, grid.samples, {1, grid.height, grid.width},
                                           heat.channels()),
            "the heat map does not fit the slots");
    return records_type<kernels::Detection>(DType::f32, {grid.samples, grid.slots});
  }
  Kernels lower(const Operand& y, const Operand& depths, const Operand& attributes,
                const Operand& boxes, const Operand& slots, const Operand& views,
                const Operand& heat) const {
    return {kernels::DecodeObjects{heat.type.dtype,
                                   outputs(depths, attributes, boxes, slots, views), heat.rows(),
                                   y.as<kernels::Detection>()}};
  }
};

}  // namespace ingot::ops
