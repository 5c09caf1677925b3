#include "models/unet/trainer.h"

#include "engine/ops/rearrange.h"
#include "models/unet/network.h"

namespace ingot::unet {

Trainer::Trainer(const Plan& plan, int channels, const Targets& targets,
                 const OptimizerOptions& options, Runtime& runtime)
    : share(runtime.rank.share_of(plan.batch)),
      store(runtime.dtype),
      optimizer(*runtime.device, store, options),
      image(TensorType::activation(runtime.dtype, share.count, plan.patch, channels)),
      labels(ops::labels_type(share.count, plan.patch)) {
  Graph graph;
  const auto heads =
      network(Scope(graph, store), graph.read(image), plan.stages, targets.outputs());
  optimizer.minimise(
      deep_supervision_loss(heads, graph.read(labels), targets, plan.batch_dice, share));
  step = std::make_unique<Program>(graph, runtime);
}

}  // namespace ingot::unet
