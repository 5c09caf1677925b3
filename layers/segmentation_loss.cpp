#include "layers/segmentation_loss.h"

#include "engine/ops/collectives.h"
#include "engine/ops/loss/segmentation_loss.h"
#include "engine/ops/segmentation/masks.h"

namespace ingot {
namespace {

Value target_table(Graph& graph, const Targets& targets, float smoothing = 0) {
  HostTensor table(DType::f32, {targets.label_count, targets.outputs()});
  std::ranges::fill(table.values<float>(), smoothing / float(targets.outputs()));
  for (int output = 0; output < targets.outputs(); ++output) {
    for (const int label : targets.labels_of_output[output])
      table.values<float>()[label * targets.outputs() + output] += 1 - smoothing;
  }
  return graph.constant(std::move(table), Layout::channels);
}

// Top-k and label smoothing apply only to the cross-entropy of classes.
Value loss_sums(Value logits, Value labels, const Targets& targets, float smoothing = 0,
                double top_k = 1) {
  const ops::Labelling labelling{targets.regions, targets.ignored_label};
  const Value table = target_table(*logits.graph, targets, smoothing);
  if (targets.regions) return emit(ops::LossSums{labelling}, logits, labels, table);
  const Value log_sum_exp = emit(ops::LogSumExp{}, logits);
  if (top_k < 1)
    labels = emit(ops::TopKLabels{labelling, top_k}, logits, labels, table, log_sum_exp);
  return emit(ops::LossSums{labelling}, logits, labels, table, log_sum_exp);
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

Value dice_ce_loss(Value logits, Value labels, const Targets& targets, const DiceCeOptions& options,
                   const Shard& shard) {
  // nnU-Net averages the cross-entropy over regions only when there is no ignore label, which
  // changes its weight against Dice.
  const bool averaged = targets.regions && targets.ignored_label < 0;
  const float entropy = options.cross_entropy / (averaged ? float(targets.outputs()) : 1);
  // nnU-Net's top-k loss divides by k, even if fewer voxels are labelled or more of them tie.
  const auto voxels =
      double(volume(logits.type().size()) * std::max(shard.total, logits.type().samples()));
  const auto k = options.top_k < 1 ? float(std::max(std::floor(options.top_k * voxels), 1.0)) : 0;
  const auto loss_of = [&](Value sums, float entropy_weight, float dice_weight) {
    return emit(ops::DiceCeLoss{{targets.first_foreground_output(), options.batch_dice,
                                 entropy_weight, dice_weight, options.smooth, k}},
                ops::gather_samples(sums, shard));
  };
  if (options.top_k == 1 && options.label_smoothing == 0)
    return loss_of(loss_sums(logits, labels, targets), entropy, options.dice);
  const Value first = loss_of(
      loss_sums(logits, labels, targets, options.label_smoothing, options.top_k), entropy, 0);
  if (options.dice == 0) return first;
  return emit(ops::Add{}, first, loss_of(loss_sums(logits, labels, targets), 0, options.dice));
}

std::vector<double> deep_supervision_weights(int heads) {
  std::vector<double> weights(heads);
  for (int s = 0; s < std::max(heads - 1, 1); ++s) weights[s] = std::ldexp(1.0, -s);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  return weights;
}

Value deep_supervision_loss(std::span<const Value> heads, Value labels, const Targets& targets,
                            const DiceCeOptions& options, const Shard& shard) {
  const std::vector<double> weights = deep_supervision_weights(int(heads.size()));
  ops::WeightedSum sum;
  std::vector<Value> terms;
  for (size_t s = 0; s < heads.size() && weights[s] > 0; ++s) {
    Index3 step = labels.type().size();
    for (int a = 0; a < 3; ++a) step[a] /= heads[s].type().size()[a];
    const Value reduced = volume(step) == 1 ? labels : emit(ops::SubsampleLabels{step}, labels);
    terms.push_back(dice_ce_loss(heads[s], reduced, targets, options, shard));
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
