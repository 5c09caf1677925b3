#include "models/monouni/trainer.h"

#include "engine/ops/elementwise/elementwise.h"

namespace ingot::monouni {

Trainer::Trainer(const TrainingOptions& options, int batch_size, const OptimizerOptions& update,
                 Runtime& runtime)
    : shard(runtime.group.shard_of(batch_size)),
      batch(allocate_batch(shard.count, options, runtime)),
      weights(*runtime.device, ops::WeighTerms::weights_type()),
      tally(*runtime.device, ops::WeighTerms::terms_type()),
      store(runtime.dtype),
      optimizer(*runtime.device, store, update),
      step(step_graph(options, runtime.group), runtime) {
  store.initialise(options.seed);
  weigh(equal_weights());
}

Value Trainer::add_loss(Graph& graph, const TrainingOptions& options, const ProcessGroup& group) {
  const Scope scope(graph, store);
  const Norms norms = options.training_norms(group);
  const Batch in = read_batch(graph, batch);
  const Trunk maps = trunk(scope, in.image, options.description, norms);
  const RegionHeads heads =
      region_heads(scope, maps.feature, in.slots, in.views, options.description, norms);
  const Loss loss = loss_of(maps.heat, heads, in, graph.read(weights), Over::all_ranks);
  graph.write(emit(ops::Add{}, graph.read(tally), loss.terms), tally);
  return loss.total;
}

Graph Trainer::step_graph(const TrainingOptions& options, const ProcessGroup& group) {
  Graph graph;
  optimizer.minimise(add_loss(graph, options, group));
  return graph;
}

Graph Trainer::measuring_graph(const TrainingOptions& options, const ProcessGroup& group) {
  Graph graph;
  add_loss(graph, options, group);
  return graph;
}

void Trainer::weigh(const Terms& term_weights) {
  weights.upload(weights_tensor(term_weights));
  optimizer.pause(std::ranges::max(std::span(term_weights).subspan(Term::kOffset3d)) == 0);
}

std::optional<Terms> Trainer::mean_terms() const {
  const HostTensor sums = tally.download();
  const double steps = sums.values<float>().back();
  if (steps == 0) return std::nullopt;
  Terms means;
  for (size_t i = 0; i < means.size(); ++i) means[i] = sums.values<float>()[i] / steps;
  return means;
}

void Trainer::clear_tally() const { tally.upload(HostTensor(DType::f32, tally.type().shape)); }

}  // namespace ingot::monouni
