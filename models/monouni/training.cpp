// MonoUNI's plans for a run and for a benchmark.
#include "models/monouni/training.h"

#include "engine/ops/detection/frames.h"
#include "models/monouni/family.h"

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
void fill_batch(const StoredBatch& batch, int objects, const TrainingConfig& config,
                Runtime& runtime) {
  kernels::Random random(config.trainer.seed, 0, runtime.group.rank(),
                         kernels::Use::synthetic_data);
  std::vector<uint8_t> pixels(size_t{3} * kFrameWidth * kFrameHeight);
  for (uint8_t& byte : pixels) byte = uint8_t(random.below(256));
  std::vector<RoadObject> cars;
  std::vector<kernels::FrameSample> frame_samples;
  for (int sample = 0; sample < batch.image.type().samples(); ++sample) {
    frame_samples.push_back({kRoadsideCamera, kFrameWidth, kFrameHeight,
                             kernels::Canvas::whole(kFrameWidth, kFrameHeight), int(cars.size()),
                             objects});
    for (int i = 0; i < objects; ++i)
      cars.push_back(random_car(config.description.classes.count(), random));
  }
  Graph graph;
  const Value plan = graph.constant(
      HostTensor::of(frame_samples, ops::frame_samples_type(std::ssize(frame_samples)).shape));
  write_batch(make_batch(plan, graph.constant(HostTensor::of(cars)),
                         graph.constant(HostTensor::of(pixels)), config, runtime.dtype),
              batch);
  const Program program(graph, runtime);
  program.run();
  runtime.device->synchronize();
}

}  // namespace

RunPlan plan_run(const TrainingConfig& given, const RunContext& context) {
  const Classes& classes = given.description.classes;
  const auto dataset =
      std::make_shared<const Dataset>(context.data, given, classes, Purpose::training);
  context.require_none(dataset->problems);
  const Evaluator scorer(*dataset, classes, given);
  const TrainingConfig config = fitted_to(*dataset, given, context);
  const Json targets = count_targets(*dataset, config);
  Description description = config.description;
  description.tilted = std::ranges::any_of(dataset->trained, is_tilted, &Frame::camera);
  description.validation = dataset->validation;
  if (dataset->scored.empty()) description.validation->frames = 0;
  if (!context.checkpoint) {
    std::vector<std::string> problems = ground_problems(dataset->trained, false);
    std::ranges::move(ground_problems(dataset->scored, description.tilted),
                      std::back_inserter(problems));
    context.require_none(problems);
  }

  const int frames = int(dataset->trained.size());
  const int batch = context.fit_batch(config.batch_for(context.ranks()), frames, "frame");
  RunPlan plan(config.trainer, batch, config.trainer.batches_in(frames, batch));
  // The loss's weighting goes by epochs, so a run whose length is given in steps still has that
  // many.
  plan.steps_per_epoch = ceil_div<int64_t>(plan.steps, config.trainer.epochs);
  adjust_optimizer(plan, config);
  int64_t bytes = 0;
  for (const Frame& frame : dataset->trained) bytes += frame.bytes();
  plan.description = description.to_json();
  plan.summary = {
      {"layout", dataset->layout == FolderLayout::kitti ? "KITTI or Rope3D" : "M-fast"},
      {"training_frames", frames},
      {"held_out_frames", dataset->scored.size()},
      {"depth_maps",
       std::ranges::count_if(dataset->trained, [](auto& f) { return !f.files.depths.empty(); })},
      {"targets", targets},
      {"batch_size", batch},
      {"steps", plan.steps},
      {"data_bytes", bytes}};
  plan.summary.update(plan.description);
  plan.summary.erase("held_out");
  plan.overview = fmt::format("frames: {} to train on, {} held out; targets: {}", frames,
                              dataset->scored.size(), to_json_text(targets));
  plan.data_digest = dataset->digest;
  plan.has_validation = !dataset->scored.empty();
  plan.noun = "frame";
  plan.memory_cure = "Lower the batch, network.size or run.data_gb";
  plan.make_module = [=, run = context.run, old = context.began_in_format_1()](Trainer& trainer) {
    return make_training(trainer, dataset, config, scorer, run, old);
  };
  return plan;
}

RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape,
                       const Runtime& runtime) {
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
  const TrainingConfig config(settings);
  const Architecture& architecture = config.description.architecture;
  const int ranks = runtime.group.size();
  const int objects = std::min(kUsualObjects, architecture.slots);
  RunPlan plan = RunPlan::for_benchmark(config.trainer, std::max(config.batch_for(ranks), ranks));
  adjust_optimizer(plan, config);
  plan.description = config.description.to_json();
  plan.summary = {
      {"shape",
       {runtime.group.shard_of(plan.batch).count, 3, architecture.height, architecture.width}},
      {"classes", config.description.classes.count()},
      {"network", architecture.to_json()},
      {"depth", plan.description.at("depth")},
      {"objects", objects}};
  plan.make_module = [=](Trainer& trainer) {
    auto module = std::make_unique<Network>(trainer, config);
    fill_batch(module->batch, objects, config, trainer.runtime);
    return module;
  };
  return plan;
}

}  // namespace ingot::monouni
