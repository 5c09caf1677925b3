#include "layers/segmentation_loss.h"

#include "engine/ops/collectives.h"
#include "engine/ops/loss/segmentation_loss.h"
#include "engine/ops/segmentation/masks.h"

namespace ingot {
namespace {

Value target_table(Graph& graph, const Targets& targets) {
  HostTensor table(DType::f32, {targets.label_count, targets.outputs()});
  for (int output = 0; output < targets.outputs(); ++output) {
    for (const int label : targets.labels_of_output[output]) {
      table.values<float>()[label * targets.outputs() + output] = 1;
    }
  }
  return graph.constant(std::move(table), Layout::channels);
}

Value loss_sums(Value logits, Value labels, const Targets& targets) {
  const ops::LossSums op{{targets.regions, targets.ignored_label}};
  const Value table = target_table(*logits.graph, targets);
  return targets.regions ? emit(op, logits, labels, table)
                         : emit(op, logits, labels, table, emit(ops::LogSumExp{}, logits));
}

}  // namespace

Targets Targets::classes(int count) {
  Targets targets{count, {}};
  for (int label = 0; label < count; ++label) targets.labels_of_output.push_back({label});
  return targets;
}

Value cross_entropy_loss(Value logits, Value labels) {
  const int classes = logits.type().channels();
  return emit(ops::DiceCeLoss{{classes, false, 1}},
              loss_sums(logits, labels, Targets::classes(classes)));
}

Value dice_ce_loss(Value logits, Value labels, const Targets& targets, bool batch_dice,
                   const Shard& shard) {
  // nnU-Net averages the cross-entropy over regions only when there is no ignore label, which
  // changes its weight against Dice.
  const bool averaged = targets.regions && targets.ignored_label < 0;
  return emit(ops::DiceCeLoss{{targets.first_foreground_output(), batch_dice,
                               averaged ? 1 / float(targets.outputs()) : 1}},
              ops::gather_samples(loss_sums(logits, labels, targets), shard));
}

std::vector<double> deep_supervision_weights(int heads) {
  std::vector<double> weights(heads);
  for (int s = 0; s < std::max(heads - 1, 1); ++s) weights[s] = std::ldexp(1.0, -s);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  return weights;
}

Value deep_supervision_loss(std::span<const Value> heads, Value labels, const Targets& targets,
                            bool batch_dice, const Shard& shard) {
  const std::vector<double> weights = deep_supervision_weights(int(heads.size()));
  ops::WeightedSum sum;
  std::vector<Value> terms;
  for (size_t s = 0; s < heads.size() && weights[s] > 0; ++s) {
    Index3 step = labels.type().size();
    for (int a = 0; a < 3; ++a) step[a] /= heads[s].type().size()[a];
    const Value reduced = volume(step) == 1 ? labels : emit(ops::SubsampleLabels{step}, labels);
    terms.push_back(dice_ce_loss(heads[s], reduced, targets, batch_dice, shard));
    sum.weights.push_back(float(weights[s]));
  }
  return emit_list(sum, terms);
}

Value overlap_counts(Value logits, Value labels, const Targets& targets, const Shard& shard) {
  const ops::CountOverlap count{{targets.regions, targets.ignored_label}};
  const Value table = target_table(*logits.graph, targets);
  return ops::gather_samples(targets.regions
                                 ? emit(count, logits, labels, table)
                                 : emit(count, logits, labels, table, emit(ops::ArgMax{}, logits)),
                             shard);
}

}  // namespace ingot
