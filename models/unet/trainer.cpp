#include "models/unet/trainer.h"

#include "engine/ops/layout/rearrange.h"
#include "models/unet/network.h"

namespace ingot::unet {

Trainer::Trainer(const Plan& plan, int channels, const Targets& targets,
                 const OptimizerOptions& options, Runtime& runtime)
    : shard(runtime.group.shard_of(plan.batch)),
      store(runtime.dtype),
      optimizer(*runtime.device, store, options),
      image(TensorType::activation(runtime.dtype, shard.count, plan.patch, channels)),
      labels(ops::labels_type(shard.count, plan.patch)) {
  Graph graph;
  const auto heads =
      network(Scope(graph, store), graph.read(image), plan.stages, targets.outputs());
  optimizer.minimise(
      deep_supervision_loss(heads, graph.read(labels), targets, plan.batch_dice, shard));
  step = std::make_unique<Program>(graph, runtime);
}

}  // namespace ingot::unet
