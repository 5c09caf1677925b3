#include "models/phtrans/trainer.h"

#include "engine/ops/collectives.h"
#include "engine/ops/whole_volume.h"
#include "layers/segmentation_loss.h"
#include "models/phtrans/network.h"

namespace ingot::phtrans {

Trainer::Trainer(const Description& description, int batch, uint64_t seed,
                 const OptimizerOptions& options, Runtime& runtime)
    : share(runtime.rank.share_of(batch)),
      store(runtime.dtype),
      optimizer(*runtime.device, store, options),
      image(TensorType::activation(runtime.dtype, share.count, description.architecture.size(), 1)),
      labels(ops::labels_type(share.count, description.architecture.size())) {
  Graph graph;
  const Targets targets = description.outputs().targets;
  const Value key = emit(ops::MakeKey{seed, share.first}, graph.read(optimizer.step_counter()));
  std::vector<Value> heads = network(Scope(graph, store), graph.read(image),
                                     description.architecture, targets.outputs(), key);
  if (!description.architecture.deep_supervision) heads.resize(1);

  const Value counts = overlap_counts(heads.front(), graph.read(labels), targets);
  overlaps = Variable(counts.type());
  graph.write(emit(ops::Add{}, counts, graph.read(overlaps)), overlaps);

  // As upstream's, the Dice is over each device's own samples.
  Value loss = deep_supervision_loss(heads, graph.read(labels), targets, /*batch_dice=*/true);
  if (!share.whole())
    loss =
        emit(ops::SumOverRanks{}, emit(ops::Scale{float(share.count) / float(share.total)}, loss));
  optimizer.minimise(loss);
  step = std::make_unique<Program>(graph, runtime);
  store.initialise(seed);
}

}  // namespace ingot::phtrans
