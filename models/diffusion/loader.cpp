#include "engine/ops/diffusion/hints.h"
#include "models/diffusion/sampler.h"
#include "models/diffusion/training.h"

namespace ingot::diffusion {

std::unique_ptr<DataLoader> make_loader(std::span<const ImagePair> cases,
                                        const TrainingConfig& config,
                                        const Description& description, const Shard& shard,
                                        const Batch& batch, Runtime& runtime) {
  // Samples are numbered across a step's micro-batches, so gradient accumulation does not change
  // their random streams.
  const auto key_of = [seed = config.trainer.seed, parts = config.accumulated, shard](
                          int64_t number, int position) {
    return kernels::SampleKey{seed, number / parts,
                              number % parts * shard.total + shard.first + position};
  };
  const int count = int(cases.size());
  const int per_step = shard.total * config.accumulated;
  const auto case_at = [=, steps = config.trainer.batches_in(count, per_step),
                        shuffles = config.shuffles,
                        order = std::make_shared<EpochOrder>(count, config.trainer.seed)](
                           int64_t number, int position) {
    const auto [seed, step, within] = key_of(number, position);
    const auto place = int((step % steps * per_step + within) % count);
    return shuffles ? order->of(step / steps)[place] : place;
  };
  SampleSource source{
      "picture",   {DType::u8},
      {},          [cases](int index, std::span<std::byte> to) { cases[index].read_into(to); },
      shard.count, case_at};
  std::ranges::transform(cases, std::back_inserter(source.elements), &ImagePair::bytes);
  auto loader =
      std::make_unique<DataLoader>(std::move(source), config.trainer.data_budget, runtime);

  const Variable samples(ops::diffusion_samples_type(shard.count));
  loader->feed(samples, [=, own = loader.get()](int64_t number, int position) {
    const int index = case_at(number, position);
    const auto placed = [&](kernels::StoredPicture picture) {
      picture.at += own->offset(index, position);
      return picture;
    };
    kernels::DiffusionSample sample = draw_sample(key_of(number, position));
    sample.colour = sample.reference = placed(cases[index].stored_colour);
    sample.line = cases[index].line.empty() ? sample.colour : placed(cases[index].stored_line);
    return sample;
  });
  loader->feed(batch.keys, key_of);
  loader->feed(
      batch.noising, [key_of, schedule = description.schedule](int64_t number, int position) {
        return schedule.noising(
            key_of(number, position).stream(kernels::Use::timestep).below(schedule.steps()));
      });

  Graph graph;
  const HintParams params{description.architecture.size, cases[0].line.empty(), config.warps};
  const auto [hints, clean] =
      make_hints(graph.read(samples), graph.read(loader->field()), params,
                 std::ranges::max(cases, {}, &ImagePair::max_pixels).max_pixels());
  graph.write(hints, batch.hints);
  graph.write(clean, batch.clean);
  loader->augment(graph);
  return loader;
}

}  // namespace ingot::diffusion
