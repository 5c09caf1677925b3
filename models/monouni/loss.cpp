#include "models/monouni/training.h"

namespace ingot::monouni {

Loss loss_of(Value heat, const RegionHeads& heads, const Batch& batch, Value weights, Over over) {
  const Value of_objects =
      emit(ops::ObjectLoss{heads.layout}, heads.depths, heads.attributes, heads.boxes, heads.slots,
           heads.views, batch.targets, batch.depth_targets);
  Value sums = concatenate(of_objects, emit(ops::FocalLoss{}, heat, batch.heat));
  if (over == Over::all_ranks) sums = emit(ops::AllReduce{}, sums);
  const Value total = emit(ops::WeighTerms{}, sums, weights);
  return {total, emit(ops::ExtraResult{ops::WeighTerms::terms_type()}, total)};
}

HostTensor weights_tensor(const Terms& weights) {
  return HostTensor::of(std::vector<float>(weights.begin(), weights.end()));
}

Terms equal_weights() {
  Terms weights;
  weights.fill(1);
  return weights;
}

Terms hierarchical_weights(std::span<const Terms> history, int64_t epochs) {
  const int64_t epoch = std::ssize(history) - 1;
  Terms weights{};
  weights[Term::kHeat] = weights[Term::kOffset2d] = weights[Term::kSize2d] = 1;
  if (epoch <= kLastEpochIn2d) return weights;

  const auto settled = [&](int term) {
    const auto fall = [&](int64_t at) {
      const std::span past = history.subspan(at - kLastEpochIn2d);
      return past[0][term] + past[1][term] - past[3][term] - past[4][term];
    };
    return 1 - std::max(fall(epoch) / fall(kLastEpochIn2d), 0.0);
  };
  const double time =
      std::min(double(epoch - kLastEpochIn2d) / double(epochs - kLastEpochIn2d), 1.0);
  // Upstream's weight has no bound when terms fall faster than at the start, so cap it at 1. fmin
  // also turns NaN into 1.
  const auto weight = [&](double readiness) { return std::fmin(std::pow(time, 1 - readiness), 1); };
  const double boxes = settled(Term::kSize2d) * settled(Term::kOffset2d);
  weights[Term::kOffset3d] = weights[Term::kSize3d] = weights[Term::kHeading] = weight(boxes);
  weights[Term::kDepth] = weight(boxes * settled(Term::kSize3d));
  return weights;
}

}  // namespace ingot::monouni
