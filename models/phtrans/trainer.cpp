#include "models/phtrans/trainer.h"

#include "engine/ops/augment/whole_volume.h"
#include "engine/ops/collectives.h"
#include "layers/segmentation_loss.h"
#include "models/phtrans/network.h"

namespace ingot::phtrans {

Trainer::Trainer(const Description& description, int batch, uint64_t seed,
                 const OptimizerOptions& options, Runtime& runtime)
    : shard(runtime.group.shard_of(batch)),
      store(runtime.dtype),
      optimizer(*runtime.device, store, options),
      image(TensorType::activation(runtime.dtype, shard.count, description.architecture.size(), 1)),
      labels(ops::labels_type(shard.count, description.architecture.size())) {
  Graph graph;
  const Targets targets = description.outputs().targets;
  const Value key = emit(ops::MakeKey{seed, shard.first}, graph.read(optimizer.step_counter()));
  std::vector<Value> heads = network(Scope(graph, store), graph.read(image),
                                     description.architecture, targets.outputs(), key);
  if (!description.architecture.deep_supervision) heads.resize(1);

  const Value counts = overlap_counts(heads.front(), graph.read(labels), targets);
  overlaps = Variable(counts.type());
  graph.write(emit(ops::Add{}, counts, graph.read(overlaps)), overlaps);

  // As upstream's, the Dice is over each device's own samples.
  Value loss = deep_supervision_loss(heads, graph.read(labels), targets, /*batch_dice=*/true);
  if (!shard.whole())
    loss = emit(ops::AllReduce{}, emit(ops::Scale{float(shard.count) / float(shard.total)}, loss));
  optimizer.minimise(loss);
  step = std::make_unique<Program>(graph, runtime);
  store.initialise(seed);
}

}  // namespace ingot::phtrans
