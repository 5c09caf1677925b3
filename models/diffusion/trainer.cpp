#include "models/diffusion/trainer.h"

#include "engine/ops/augment/whole_volume.h"
#include "engine/ops/collectives.h"
#include "engine/ops/diffusion/sampler.h"

namespace ingot::diffusion {

Batch::Batch(int samples, int size, Device& device)
    : clean(device, ops::pictures_type(samples, size, size)),
      hints(device, ops::hints_for(clean.type())),
      keys(device, ops::keys_type(samples)),
      noising(device, ops::moves_type(samples)) {}

Trainer::Trainer(const TrainingOptions& options, int batch_size, const OptimizerOptions& update,
                 Runtime& runtime)
    : shard(runtime.group.shard_of(batch_size)),
      batch(shard.count, options.description.architecture.size, *runtime.device),
      store(runtime.dtype),
      optimizer(*runtime.device, store, update),
      step(step_graph(options, runtime.dtype), runtime),
      parts_(options.accumulated) {
  if (parts_ > 1) update_.emplace(optimizer.update_with_mean(parts_), runtime);
  store.initialise(options.seed);
}

Graph Trainer::step_graph(const TrainingOptions& options, DType dtype) {
  Graph graph;
  const Variable first_key(ops::key_type());
  first_key.place_in(batch.keys, 0);
  Denoiser network{
      {graph, store}, options.description.architecture, options.dropout, {graph.read(first_key)}};
  const Lesson lesson{graph.read(batch.clean), graph.read(batch.hints), graph.read(batch.keys),
                      dtype};
  const TensorType& pictures = batch.clean.type();
  Value loss;
  if (const std::optional<RoundTrip>& trip = options.finetuning) {
    const int64_t values = shard.total * volume(pictures.size()) * kernels::kColours;
    loss =
        sampling_loss(network, lesson, *trip, inverted(network, lesson, *trip), 1 / float(values));
  } else {
    const Value noising = graph.read(batch.noising);
    loss = denoising_loss(network, lesson, noising,
                          emit(ops::SampleNoise{pictures}, lesson.keys, noising))
               .loss;
  }
  if (options.accumulated > 1) {
    optimizer.accumulate(loss);
  } else {
    optimizer.minimise(emit(ops::AllReduce{}, loss));
  }
  return graph;
}

void Trainer::learn(int part) const {
  step.run();
  if (update_ && part + 1 == parts_) update_->run();
}

}  // namespace ingot::diffusion
