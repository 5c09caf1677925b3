#include "models/star/trainer.h"

namespace ingot::star {

Trainer::Trainer(const Description& description, const LossOptions& loss, int batch_size,
                 const OptimizerOptions& update, Runtime& runtime)
    : shard(runtime.group.shard_of(batch_size)),
      batch(description, shard.count, runtime),
      store(runtime.dtype),
      optimizer(*runtime.device, store, update),
      step(step_graph(description, loss, runtime), runtime) {}

Graph Trainer::step_graph(const Description& description, const LossOptions& options,
                          const Runtime& runtime) {
  Graph graph;
  const auto read = [&](const Variable& variable) {
    return variable ? graph.read(variable) : Value{};
  };
  Loss loss(options, {read(batch.landmarks), read(batch.point_maps), read(batch.edge_maps)},
            shard.total, runtime.dtype);
  network(Scope(graph, store), read(batch.image), description.architecture, description.scheme,
          &runtime.group, [&](int /*stack*/, const StackOutputs& outputs) { loss.add(outputs); });
  optimizer.minimise(loss.total());
  return graph;
}

void Trainer::start_from(const NamedTensors& weights) {
  store.load(weights);
  if (const ParameterStore* average = optimizer.average()) average->load(weights);
}

void Trainer::start_from_seed(uint64_t seed) {
  store.initialise(seed);
  if (const ParameterStore* average = optimizer.average()) average->initialise(seed);
}

}  // namespace ingot::star
