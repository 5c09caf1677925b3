// Finds the layers of a recipe's training step in its graph, and times that step.
#include "bench/kernels/workloads.h"
#include "engine/ops/attention/window_attention.h"
#include "engine/ops/norm/batch_norm.h"
#include "engine/ops/norm/group_norm.h"
#include "engine/ops/norm/residual_instance_norm.h"
#include "launcher/step_timing.h"

namespace ingot::bench {
namespace {

// Each op below has an activation of the layer's shape as its result.
std::optional<Problem> norm_in(const Node& node) {
  const auto problem = [&](int kind, bool backward, int activation, float slope = 0,
                           int groups = 0) {
    const Layer layer{.samples = node.type.samples(),
                      .size = node.type.size(),
                      .channels = node.type.channels(),
                      .groups = groups};
    return norm_problem(layer, kind, activation, slope, backward);
  };
  const auto with_slope = [&](int kind, bool backward, float slope, bool gelu = false) {
    if (gelu || slope == 1) return problem(kind, backward, gelu ? INGOT_GELU : INGOT_IDENTITY);
    return problem(kind, backward, INGOT_LEAKY_RELU, slope);
  };
  const auto in_groups = [&](bool backward, const ops::GroupNormParams& params) {
    return problem(INGOT_GROUP_NORM, backward, params.silu ? INGOT_SILU : INGOT_IDENTITY, 0,
                   params.groups);
  };
  if (const auto* op = op_as<ops::InstanceNorm>(node))
    return with_slope(INGOT_INSTANCE_NORM, false, op->slope, op->gelu);
  if (const auto* op = op_as<ops::ResidualInstanceNorm>(node))
    return with_slope(INGOT_INSTANCE_NORM, false, op->slope);
  if (const auto* op = op_as<ops::NormInputGrad>(node))
    return with_slope(INGOT_INSTANCE_NORM, true, op->slope, op->gelu);
  if (const auto* op = op_as<ops::BatchNorm>(node))
    return with_slope(INGOT_BATCH_NORM, false, op->slope);
  if (const auto* op = op_as<ops::BatchInputGrad>(node))
    return with_slope(INGOT_BATCH_NORM, true, op->slope);
  if (const auto* op = op_as<ops::GroupNorm>(node)) return in_groups(false, op->params);
  if (const auto* op = op_as<ops::GroupNormInputGrad>(node)) return in_groups(true, op->params);
  if (op_as<ops::LayerNorm>(node)) return problem(INGOT_LAYER_NORM, false, INGOT_IDENTITY);
  if (op_as<ops::LayerNormGrad>(node)) return problem(INGOT_LAYER_NORM, true, INGOT_IDENTITY);
  return std::nullopt;
}

Problem attention_problem(const kernels::AttentionInputs& in, bool backward) {
  ingot_attention a{in.windows.samples, in.heads, in.width, {}, {}, {}, in.scale};
  assign(a.size, in.windows.size);
  assign(a.window, in.windows.window);
  assign(a.shift, in.windows.shift);
  return Problem::of(a, backward);
}

// Convolutions are found among the kernels, since other ops run their matrix products as those.
std::vector<Problem> problems_in(const Graph& graph, const Node& node) {
  if (const std::optional<Problem> found = norm_in(node)) return {*found};
  std::vector<Operand> inputs;
  inputs.reserve(node.inputs.size());
  for (const int input : node.inputs) inputs.push_back({graph[input].type});
  std::vector<Problem> problems;
  for (const kernels::KernelCall& call : node.op->lower({node.type}, inputs)) {
    if (const auto* k = call.get_if<kernels::Convolution>())
      problems.push_back(Problem::of(*k, k->window.pointwise()));
    if (const auto* k = call.get_if<kernels::Attention>())
      problems.push_back(attention_problem(k->in, false));
    if (const auto* k = call.get_if<kernels::AttentionGrad>())
      problems.push_back(attention_problem(k->in, true));
  }
  return problems;
}

}  // namespace

RecipeStep recipe_step(const Settings& settings, const BenchmarkShape& shape, Runtime& runtime) {
  const Trainer trainer(family_of(settings).plan_benchmark(settings, shape, runtime), runtime);
  const Graph graph = prune(fuse_norms(trainer.step_graph));
  Workloads layers;
  for (int id = 0; id < graph.size(); ++id) {
    for (const Problem& problem : problems_in(graph, graph[id])) {
      const Workload layer = Workload::of(problem);
      const auto known = std::ranges::find(layers, layer.name, &Workload::name);
      ++(known == layers.end() ? layers.emplace_back(layer) : *known).uses;
    }
  }

  return {layers, time_steps(trainer).median()};
}

}  // namespace ingot::bench
