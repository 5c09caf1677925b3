#include "models/monouni/loss.h"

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

}  // namespace ingot::monouni
