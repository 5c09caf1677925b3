// Batch norm, fused with an optional residual and then a leaky ReLU. A slope of 1 means no ReLU.
#pragma once

#include "engine/ops/collectives.h"
#include "engine/ops/norm/instance_norm.h"
#include "engine/ops/variables.h"
#include "kernels/norm/batch_norm.h"

namespace ingot::ops {

inline TensorType rows_of_channels(int rows, int channels) {
  return {DType::f32, {1, rows, channels}, Layout::channels};
}

inline kernels::Extent as_one_sample(const TensorType& x) {
  return {1, x.extent().rows(), x.pitch()};
}

inline kernels::NormInputs batch_inputs(float slope, const Operand& x, const Operand& statistics,
                                        const Operand& weight = {}, const Operand& bias = {}) {
  return {as_one_sample(x.type), slope,           x.rows(),
          statistics.floats(),   weight.floats(), bias.floats()};
}

struct BatchMoments {
  static constexpr std::string_view name = "batch_moments";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& x) const {
    require(x.is_activation(), "the input is not an activation");
    return rows_of_channels(kernels::Moment::kCount, x.channels());
  }
  static kernels::NormStatistics kernel(const Operand& y, const Operand& x) {
    return {x.type.dtype, as_one_sample(x.type), x.type.channels(), 0, y.floats(), x.rows()};
  }
  Kernels lower(const Operand& y, const Operand& x) const {
    return {kernels::BatchMoments{kernel(y, x)}};
  }
};

// Takes the running mean and variance, and with `has_bias` the bias that was left out of x because
// the norm cancels it. In training, the last input is every rank's moments, and the op also updates
// the running mean and variance in place.
struct BatchStatistics {
  static constexpr std::string_view name = "batch_statistics";
  static constexpr OpTraits traits{.effect = true};
  float epsilon;
  float momentum;
  bool has_bias = false;

  TensorType infer(std::span<const TensorType> inputs) const {
    const int channels = inputs[0].channels();
    require(inputs[0] == TensorType::vector(channels) &&
                std::ranges::all_of(inputs, [&](auto& t) { return t.channels() == channels; }),
            "the running statistics do not fit the moments");
    return rows_of_channels(kernels::BatchStatistic::kCount, channels);
  }
  kernels::BatchStatistics kernel(const Operand& y, std::span<const Operand> inputs) const {
    const Operand moments = inputs.size() > (has_bias ? 3 : 2) ? inputs.back() : Operand{};
    return {moments.type.samples(),
            y.type.channels(),
            epsilon,
            momentum,
            y.floats(),
            inputs[0].floats(),
            inputs[1].floats(),
            moments.floats(),
            has_bias ? inputs[2].floats() : nullptr};
  }
  Kernels lower(const Operand& y, std::span<const Operand> inputs) const {
    return {kernel(y, inputs)};
  }
};

// BatchMoments and BatchStatistics in one op, for a norm that is not synchronised across ranks. It
// takes x instead of the moments. Only fusion emits it.
struct LocalBatchStatistics {
  static constexpr std::string_view name = BatchStatistics::name;
  static constexpr OpTraits traits{.strided = true, .effect = true};
  BatchStatistics statistics;

  TensorType infer(std::span<const TensorType> inputs) const { return statistics.infer(inputs); }
  Kernels lower(const Operand& y, std::span<const Operand> inputs) const {
    return {kernels::LocalBatchStatistics{BatchMoments::kernel({}, inputs.back()),
                                          statistics.kernel(y, inputs.first(inputs.size() - 1))}};
  }
};

// The reductions of the backward pass. The extra results are the bias and weight gradients.
struct BatchGradSums {
  static constexpr std::string_view name = "batch_grad_sums";
  static constexpr OpTraits traits{.strided = true};
  float slope;

  TensorType infer(const TensorType& dy, const auto&... /*rest*/) const {
    return rows_of_channels(2, dy.channels());
  }
  Kernels lower(const Operand& y, const Operand& dy, const Operand& x, const Operand& statistics,
                const Operand& weight, const Operand& bias) const {
    return {kernels::NormGradSums{x.type.dtype,
                                  {batch_inputs(slope, x, statistics, weight, bias), dy.rows(), {}},
                                  y.floats(),
                                  y.extra_floats(0),
                                  y.extra_floats(1)}};
  }
};

// BatchGradSums for a norm with a residual, where only y shows the activation's sign. Gives the
// gradient before the activation, and as extra results the bias and weight gradients and the sums.
struct GatedGradSums {
  static constexpr std::string_view name = "gated_grad_sums";
  static constexpr OpTraits traits{.strided = true, .in_place = true};
  float slope;

  TensorType infer(const TensorType& dy, const auto&... /*rest*/) const { return dy; }
  Kernels lower(const Operand& gated, const Operand& dy, const Operand& x,
                const Operand& statistics, const Operand& y) const {
    return {kernels::GatedGradSums{{x.type.dtype,
                                    {batch_inputs(slope, x, statistics), dy.rows(), {}},
                                    gated.extra_floats(2),
                                    gated.extra_floats(0),
                                    gated.extra_floats(1)},
                                   y.rows(),
                                   gated.rows()}};
  }
};

// Takes the inputs of BatchGradSums, its result over all ranks, and an optional gradient to add.
struct BatchInputGrad {
  static constexpr std::string_view name = "batch_input_grad";
  static constexpr OpTraits traits{.strided = true, .in_place = true};
  float slope;

  TensorType infer(const TensorType& dy, const auto&... /*rest*/) const { return dy; }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& x, const Operand& statistics,
                const Operand& weight, const Operand& bias, const Operand& sums,
                const Operand& other = {}) const {
    const kernels::NormInputGrad gradient{
        x.type.dtype,
        {batch_inputs(slope, x, statistics, weight, bias), dy.rows(), {}},
        sums.floats(),
        dx.rows(),
        statistics.floats() + int64_t{kernels::BatchStatistic::kInverseCount} * x.type.pitch()};
    if (!other.data) return {gradient};
    return {kernels::NormInputGradAndAdd{gradient, other.rows()}};
  }
};

// Takes (x, statistics, weight, bias) and an optional residual. The statistics must be those of x
// or the running ones, because the gradient of x includes the path through them.
struct BatchNorm {
  static constexpr std::string_view name = "batch_norm";
  static constexpr OpTraits traits{.strided = true, .in_place = true, .cheap = true};
  float slope;
  bool synchronised;

  TensorType infer(const TensorType& x, const TensorType& statistics, const TensorType& weight,
                   const TensorType& bias, const auto&... residual) const {
    require(x.is_activation() &&
                statistics == rows_of_channels(kernels::BatchStatistic::kCount, x.channels()) &&
                weight == TensorType::vector(x.channels()) && bias == weight &&
                ((residual == x) && ...),
            "the statistics, weight, bias and residual do not fit the input");
    return x;
  }
  Grads backward_from_result(Value dy, Value y) const {
    const auto [x, statistics, weight, bias] =
        std::array{y.input(0), y.input(1), y.input(2), y.input(3)};
    const bool has_residual = y.node().inputs.size() == 5;
    const bool gated = has_residual && slope != 1;
    if (gated) dy = emit(GatedGradSums{slope}, dy, x, statistics, y);
    const Value reduced = gated ? dy : emit(BatchGradSums{slope}, dy, x, statistics, weight, bias);
    const Value sums =
        gated ? emit(ExtraResult{rows_of_channels(2, x.type().channels()), 2}, reduced) : reduced;
    // These use this rank's own sums, because the optimizer all-reduces parameter gradients.
    const Value weight_grad = emit(ExtraResult{weight.type(), 1}, reduced);
    const Value bias_grad = emit(ExtraResult{bias.type(), 0}, reduced);
    const Value dx = emit(BatchInputGrad{gated ? 1 : slope}, dy, x, statistics, weight, bias,
                          synchronised ? emit(AllReduce{}, sums) : sums);
    if (has_residual) return {dx, {}, weight_grad, bias_grad, dy};
    return {dx, {}, weight_grad, bias_grad};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& statistics,
                const Operand& weight, const Operand& bias, const Operand& residual = {}) const {
    const kernels::NormApply normalize{x.type.dtype,
                                       batch_inputs(slope, x, statistics, weight, bias), y.rows()};
    if (!residual.data) return {normalize};
    return {kernels::NormApplyAndAdd{normalize, residual.rows()}};
  }
};

}  // namespace ingot::ops
