#include "models/diffusion/workload.h"

#include "engine/ops/diffusion/sampler.h"
#include "models/diffusion/trainer.h"

namespace ingot::diffusion {
namespace {

void fill_at_random(const Trainer& trainer, const TrainingOptions& options) {
  kernels::Random random(options.seed, 0, trainer.shard.first, kernels::Use::synthetic_data);
  for (const Variable& pictures : {trainer.batch.clean, trainer.batch.hints}) {
    HostTensor values(DType::f32, pictures.type().shape);
    for (float& value : values.values<float>()) value = random.uniform(-1, 1);
    pictures.upload(values);
  }
  const NoiseSchedule& schedule = options.description.schedule;
  std::vector<kernels::SampleKey> keys;
  SamplerSteps noising;
  for (int sample = trainer.shard.first; sample < trainer.shard.end(); ++sample) {
    keys.push_back({options.seed, 0, sample});
    noising.push_back(schedule.noising(random.below(schedule.steps())));
  }
  trainer.batch.keys.upload_at(0, std::as_bytes(std::span(keys)));
  trainer.batch.noising.upload_at(0, std::as_bytes(std::span(noising)));
}

}  // namespace

Workload random_pictures(const Settings& recipe, const WorkloadShape& shape, Runtime& runtime) {
  constexpr int kChannels = ops::DenoiserInput::kChannels;
  const int ranks = runtime.group.size();
  Settings settings = recipe;
  settings.override_with({{"accumulate", 1}}, "ingot bench");
  if (shape.classes) refuse("--classes: AnimeDiffusion has none. Leave it out");
  if (const Shape& given = shape.input; !given.empty()) {
    if (given.size() != 4 || given[1] != kChannels || given[2] != given[3])
      refuse("--shape must be the batch, 7, and the side twice, as in 8,7,256,256");
    settings.override_with({{"batch_size", double(given[0]) * ranks}, {"network.size", given[2]}},
                           "--shape");
  }
  const TrainingOptions options(settings);
  const auto trainer = std::make_shared<Trainer>(options, std::max(options.batch, ranks),
                                                 update_options(settings, 1000), runtime);
  fill_at_random(*trainer, options);

  const int size = options.description.architecture.size;
  Json details{{"shape", {trainer->shard.count, kChannels, size, size}},
               {"stage", options.finetuning ? "finetuning" : "pretraining"}};
  details.update(options.description.design());
  return {{trainer, &trainer->step},
          &trainer->optimizer,
          trainer->store.bytes() + trainer->optimizer.bytes() + trainer->batch.bytes(),
          details,
          [trainer, description = options.description] {
            return model_of(trainer->store.save(), description);
          }};
}

}  // namespace ingot::diffusion
