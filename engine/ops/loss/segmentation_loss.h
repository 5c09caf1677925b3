// Dice and cross-entropy; see kernels/loss/segmentation_loss.h. Most ops take (logits, labels,
// targets), where `targets` is a table [labels, classes] of which label belongs to which class.
#pragma once

#include "engine/ops/layout/rearrange.h"
#include "kernels/loss/segmentation_loss.h"
#include "kernels/loss/top_k.h"

namespace ingot::ops {

struct Labelling {
  bool regions = false;
  int ignored_label = -1;

  void check(const TensorType& logits, const TensorType& labels, const TensorType& targets) const {
    require(
        logits.is_activation() && labels == labels_type(logits.samples(), logits.size()) &&
            targets ==
                TensorType{DType::f32, {targets.samples(), logits.channels()}, Layout::channels},
        "the labels and targets do not fit the logits");
  }
  kernels::LabelledLogits bind(const Operand& logits, const Operand& labels,
                               const Operand& targets) const {
    return {logits.type.extent(), logits.type.channels(), regions,         ignored_label,
            logits.rows(),        labels.as<int16_t>(),   targets.floats()};
  }
};

struct LogSumExp {
  static constexpr std::string_view name = "log_sum_exp";

  TensorType infer(const TensorType& logits) const {
    return {DType::f32, {logits.extent().rows()}};
  }
  Kernels lower(const Operand& y, const Operand& logits) const {
    return {kernels::LogSumExp{logits.type.dtype, y.type.shape[0], logits.type.channels(),
                               y.floats(), logits.rows()}};
  }
};

struct LossSumsGrad {
  static constexpr std::string_view name = "loss_sums_grad";
  static constexpr OpTraits traits{.in_place = true};
  Labelling labelling;

  TensorType infer(const TensorType& logits, const auto&... /*rest*/) const { return logits; }
  Kernels lower(const Operand& dlogits, const Operand& logits, const Operand& labels,
                const Operand& targets, const Operand& dsums,
                const Operand& log_sum_exp = {}) const {
    return {kernels::LossSumsGrad{logits.type.dtype, labelling.bind(logits, labels, targets),
                                  log_sum_exp.floats(), dsums.floats(), dlogits.rows()}};
  }
};

// The sums for each sample and class that DiceCeLoss needs. With a softmax, the fourth input is the
// LogSumExp of the logits; the backward pass includes the path through it.
struct LossSums {
  static constexpr std::string_view name = "loss_sums";
  Labelling labelling;

  TensorType infer(const TensorType& logits, const TensorType& labels, const TensorType& targets,
                   const TensorType& log_sum_exp = {}) const {
    labelling.check(logits, labels, targets);
    require(log_sum_exp == (labelling.regions ? TensorType{} : LogSumExp{}.infer(logits)),
            "a softmax, and only a softmax, takes its log_sum_exp");
    return {DType::f32,
            {logits.samples(), kernels::LossSum::kCount, logits.channels()},
            Layout::channels};
  }
  Grads backward(Value dsums, Value logits, Value labels, Value targets,
                 Value log_sum_exp = {}) const {
    const LossSumsGrad gradient{labelling};
    return {log_sum_exp ? emit(gradient, logits, labels, targets, dsums, log_sum_exp)
                        : emit(gradient, logits, labels, targets, dsums)};
  }
  Kernels lower(const Operand& y, const Operand& logits, const Operand& labels,
                const Operand& targets, const Operand& log_sum_exp = {}) const {
    return {kernels::LossSums{logits.type.dtype, labelling.bind(logits, labels, targets),
                              log_sum_exp.floats(), y.floats()}};
  }
};

// Takes the inputs of LossSums for a softmax, and gives the labels with all but this share of the
// voxels ignored: those with the highest cross-entropy.
struct TopKLabels {
  static constexpr std::string_view name = "top_k_labels";
  Labelling labelling;
  double share;

  TensorType infer(const TensorType& logits, const TensorType& labels, const TensorType& targets,
                   const TensorType& log_sum_exp) const {
    require(!labelling.regions, "it needs a softmax");
    LossSums{labelling}.infer(logits, labels, targets, log_sum_exp);
    return labels;
  }
  Kernels lower(const Operand& y, const Operand& logits, const Operand& labels,
                const Operand& targets, const Operand& log_sum_exp) const {
    const auto count = int64_t(share * double(logits.type.extent().rows()));
    return {kernels::TopKLabels{logits.type.dtype, labelling.bind(logits, labels, targets),
                                log_sum_exp.floats(), std::max<int64_t>(count, 1),
                                y.as<int16_t>()}};
  }
};

struct DiceCeLossGrad {
  static constexpr std::string_view name = "dice_ce_loss_grad";
  kernels::DiceCeParams params;

  TensorType infer(const TensorType& /*dloss*/, const TensorType& sums) const { return sums; }
  Kernels lower(const Operand& dsums, const Operand& dloss, const Operand& sums) const {
    return {kernels::DiceCeLoss{params, sums.type.samples(), sums.type.channels(), dsums.floats(),
                                sums.floats(), dloss.floats()}};
  }
};

struct DiceCeLoss {
  static constexpr std::string_view name = "dice_ce_loss";
  kernels::DiceCeParams params;

  TensorType infer(const TensorType& sums) const {
    require(sums.shape.size() == 3 && sums.shape[1] == kernels::LossSum::kCount,
            "the input is not a loss's sums");
    return TensorType::scalar();
  }
  Grads backward(Value dloss, Value sums) const {
    return {emit(DiceCeLossGrad{params}, dloss, sums)};
  }
  Kernels lower(const Operand& y, const Operand& sums) const {
    return {kernels::DiceCeLoss{params, sums.type.samples(), sums.type.channels(), y.floats(),
                                sums.floats()}};
  }
};

// Counts the voxels for a Dice metric. With a softmax, the fourth input is the logits' ArgMax.
struct CountOverlap {
  static constexpr std::string_view name = "count_overlap";
  Labelling labelling;

  TensorType infer(const TensorType& logits, const TensorType& labels, const TensorType& targets,
                   const TensorType& arg_max = {}) const {
    labelling.check(logits, labels, targets);
    require(arg_max == (labelling.regions ? TensorType{} : labels),
            "a softmax, and only a softmax, takes its arg_max");
    return {DType::f32, {logits.samples(), 3, logits.channels()}, Layout::channels};
  }
  Kernels lower(const Operand& y, const Operand& logits, const Operand& labels,
                const Operand& targets, const Operand& arg_max = {}) const {
    return {kernels::CountOverlap{logits.type.dtype, labelling.bind(logits, labels, targets),
                                  arg_max.as<int16_t>(), y.floats()}};
  }
};

}  // namespace ingot::ops
