#include "models/monouni/workload.h"

#include "engine/ops/detection/frames.h"
#include "kernels/core/random.h"
#include "models/batch_counters.h"
#include "models/monouni/trainer.h"

namespace ingot::monouni {
namespace {

constexpr int kUsualObjects = 24;  // the time does not depend on it, but for RoIAlign's
constexpr int kFrameWidth = 1920, kFrameHeight = 1080;
constexpr Camera kRoadsideCamera{2760, 2940, 970, 550, {0, 0}, {0, -0.9771F, -0.2128F}};

RoadObject random_car(int classes, kernels::Random& random) {
  const kernels::Point2 middle{random.uniform(0, kFrameWidth), random.uniform(0, kFrameHeight)};
  const float depth = random.uniform(20, 120);
  const float half = 2400 / depth;
  return {random.below(classes),
          0,
          0,
          0,
          {middle.x - half, middle.y - half, middle.x + half, middle.y + half},
          1.5F,
          1.8F,
          4.3F,
          kRoadsideCamera.ray_through(middle) * depth + kRoadsideCamera.up * -0.75F,
          random.uniform(-3, 3)};
}

// By the ops that make a real one, from noise with cars on it.
void fill_batch(const StoredBatch& batch, int objects, const TrainingOptions& options,
                Runtime& runtime) {
  kernels::Random random(options.seed, 0, runtime.group.rank(), kernels::Use::synthetic_data);
  std::vector<uint8_t> pixels(size_t{3} * kFrameWidth * kFrameHeight);
  for (uint8_t& byte : pixels) byte = uint8_t(random.below(256));
  std::vector<RoadObject> cars;
  std::vector<kernels::FrameSample> frame_samples;
  for (int sample = 0; sample < batch.image.type().samples(); ++sample) {
    frame_samples.push_back({kRoadsideCamera, kFrameWidth, kFrameHeight,
                             kernels::Canvas::whole(kFrameWidth, kFrameHeight), int(cars.size()),
                             objects});
    for (int i = 0; i < objects; ++i)
      cars.push_back(random_car(options.description.classes.count(), random));
  }
  Graph graph;
  const Value plan = graph.constant(
      HostTensor::of(frame_samples, ops::frame_samples_type(std::ssize(frame_samples)).shape));
  write_batch(make_batch(plan, graph.constant(HostTensor::of(cars)),
                         graph.constant(HostTensor::of(pixels)), options, runtime.dtype),
              batch);
  const Program program(graph, runtime);
  program.run();
  runtime.device->synchronize();
}

}  // namespace

Workload random_frames(const Settings& recipe, const WorkloadShape& shape, Runtime& runtime) {
  Settings settings = recipe;
  if (const Shape& given = shape.input; !given.empty()) {
    if (given.size() != 4 || given[1] != 3)
      refuse("--shape must be the batch, 3, the height and the width, as in 8,3,512,960");
    settings.override_with({{"batch_per_device", given[0]},
                            {"batch_size", "auto"},
                            {"network.size", {given[3], given[2]}}},
                           "--shape");
  }
  if (shape.classes) {
    std::vector<std::string> names(*shape.classes);
    for (size_t i = 0; i < names.size(); ++i) names[i] = fmt::format("class_{}", i);
    settings.override_with({{"classes", names}, {"loss.classes", "auto"}}, "--classes");
  }
  const TrainingOptions options(settings);
  const int ranks = runtime.group.size();
  const auto trainer = std::make_shared<Trainer>(options, std::max(options.batch_for(ranks), ranks),
                                                 update_options(settings, 1000), runtime);
  const Architecture& architecture = options.description.architecture;
  const int objects = std::min(kUsualObjects, architecture.slots);
  fill_batch(trainer->batch, objects, options, runtime);

  size_t bytes = trainer->store.bytes() + trainer->optimizer.bytes();
  for (const Variable& part : trainer->batch.parts()) bytes += part.type().bytes();
  return {{trainer, &trainer->step},
          &trainer->optimizer,
          bytes,
          {{"shape", {trainer->shard.count, 3, architecture.height, architecture.width}},
           {"classes", options.description.classes.count()},
           {"network", architecture.to_json()},
           {"depth", options.description.to_json().at("depth")},
           {"objects", objects}},
          [trainer, description = options.description]() -> ModelFile {
            return {with_batch_counters(trainer->store.save(), trainer->optimizer.steps_done()),
                    description.to_json()};
          }};
}

}  // namespace ingot::monouni
