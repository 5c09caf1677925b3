#include "models/star/workload.h"

#include "models/star/trainer.h"

namespace ingot::star {
namespace {

constexpr int kUsualBatch = 32;  // upstream's 128, over its four GPUs
constexpr int kUsualPoints = 98;

void fill(const Variable& variable, float low, float high, kernels::Random& random) {
  if (!variable) return;
  HostTensor tensor(DType::f32, variable.type().shape);
  for (float& value : tensor.values<float>()) value = random.uniform(low, high);
  variable.upload(tensor);
}

}  // namespace

Workload random_faces(const Settings& recipe, const WorkloadShape& shape, Runtime& runtime) {
  Settings settings = recipe;
  const Shape& given = shape.input;
  if (!given.empty()) {
    if (given.size() != 4 || given[1] != 3 || given[2] != given[3])
      refuse("--shape must be the batch, 3, and the crop's size twice, as in 32,3,256,256");
    settings.override_with({{"batch_size", given[0]}, {"network.size", given[2]}}, "--shape");
  }
  const TrainingOptions options(settings);
  const bool chosen = settings.source_of("batch_size") != "the recipe";
  const int samples = chosen ? options.batch : std::min(options.batch, kUsualBatch);
  const int batch = samples * runtime.group.size();
  const Description description{options.architecture,
                                Scheme::from(settings, shape.classes.value_or(kUsualPoints))};
  const auto trainer = std::make_shared<Trainer>(description, options.loss, batch,
                                                 update_options(settings, 1000, batch), runtime);
  trainer->start_from_seed(options.seed);
  kernels::Random random(options.seed, 0, runtime.group.rank(), kernels::Use::synthetic_data);
  fill(trainer->batch.image, -1, 1, random);
  fill(trainer->batch.landmarks, -0.8F, 0.8F, random);
  fill(trainer->batch.point_maps, 0, 0.22F, random);
  fill(trainer->batch.edge_maps, 0, 0.22F, random);

  const int size = options.architecture.size;
  return {{trainer, &trainer->step},
          &trainer->optimizer,
          trainer->store.bytes() + trainer->optimizer.bytes() + trainer->batch.bytes(),
          {{"shape", {samples, 3, size, size}},
           {"classes", description.scheme.count},
           {"network", options.architecture.to_json()},
           {"edges", description.scheme.edges}},
          [trainer, description]() -> ModelFile {
            return {with_buffers(trainer->store.save(), description.architecture,
                                 description.scheme, trainer->optimizer.steps_done()),
                    description.to_json()};
          }};
}

}  // namespace ingot::star
