// Ops on the labels that a cascade's first stage has predicted. See kernels/augment/cascade.h.
#pragma once

#include "engine/ops/layout/rearrange.h"
#include "kernels/augment/cascade.h"

namespace ingot::ops {

struct AugmentPreviousStage {
  static constexpr std::string_view name = "augment_previous_stage";
  static constexpr OpTraits traits{.in_place = true};
  kernels::PreviousStageParams params;

  TensorType infer(const TensorType& labels, const TensorType& step) const {
    require(labels.dtype == DType::i16 && step.dtype == DType::i64,
            "it needs labels and a step counter");
    return labels;
  }
  Kernels lower(const Operand& y, const Operand& labels, const Operand& step) const {
    return overwriting(y, labels,
                       kernels::AugmentPreviousStage{params, y.type.samples(), y.type.size(),
                                                     y.as<int16_t>(), step.as<int64_t>()});
  }
};

// Gives a channel for each label from 1 to `classes`.
struct OneHot {
  static constexpr std::string_view name = "one_hot";
  static constexpr OpTraits traits{.strided = true};
  DType dtype;
  int classes;

  TensorType infer(const TensorType& labels) const {
    return TensorType::activation(dtype, labels.samples(), labels.size(), classes);
  }
  Kernels lower(const Operand& y, const Operand& labels) const {
    return {kernels::OneHot{dtype, y.type.extent(), y.rows(), labels.as<int16_t>()}};
  }
};

}  // namespace ingot::ops
