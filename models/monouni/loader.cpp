#include "engine/ops/detection/frames.h"
#include "models/monouni/training.h"

namespace ingot::monouni {
namespace {

kernels::Canvas draw_canvas(const Frame& frame, const Augmentation& augmentation,
                            kernels::Random& random) {
  const double cx = frame.camera.cx;
  const double cy = frame.camera.cy;
  kernels::Canvas canvas{};
  if (random.chance(augmentation.mirror)) {
    const bool left = 2 * cx < frame.width;
    canvas.mirror_first = left ? 0 : int(2 * cx - frame.width + 2) - 1;
    canvas.mirror_end = left ? int(2 * cx) + 1 : frame.width;
  }
  const double kept =
      random.chance(augmentation.crop) ? random.uniform(augmentation.smallest_crop, 1) : 1;
  canvas.crop_left = int(cx - kept * cx);
  canvas.crop_top = int(cy - kept * cy);
  canvas.crop_width = std::max(int(frame.width * kept), 1);
  canvas.crop_height = std::max(int(frame.height * kept), 1);
  const double grown =
      random.chance(augmentation.expand) ? random.uniform(1, augmentation.largest_expansion) : 1;
  canvas.paste_left = int(kept * cx * (grown - 1));
  canvas.paste_top = int(kept * cy * (grown - 1));
  canvas.width = int(canvas.crop_width * grown);
  canvas.height = int(canvas.crop_height * grown);
  canvas.zoom = float(kept * grown);
  return canvas;
}

}  // namespace

kernels::FrameSample frame_sample_of(const Frame& frame, std::optional<kernels::Canvas> canvas) {
  if (!canvas) canvas = kernels::Canvas::whole(frame.width, frame.height);
  return {frame.camera, frame.width, frame.height, *canvas, 0, int(frame.objects.size())};
}

std::vector<kernels::PlacedObject> placed_objects(const Frame& frame,
                                                  const kernels::FrameSample& frame_sample,
                                                  const kernels::TargetParams& params) {
  std::vector<kernels::PlacedObject> placed;
  for (int i = 0; i < std::min(frame_sample.objects, params.grid.slots); ++i) {
    if (const kernels::PlacedObject object(params, frame_sample, frame.objects[i]);
        object.fills_slot())
      placed.push_back(object);
  }
  return placed;
}

FrameSampler::FrameSampler(std::span<const Frame> frames, const TrainingConfig& config, int batch)
    : frames_(frames),
      seed_(config.trainer.seed),
      augmentation_(config.augmentation),
      params_(config.target_params(1)),
      batch_(batch),
      steps_per_pass_(config.trainer.batches_in(int(frames.size()), batch)),
      order_(int(frames.size()), seed_) {}

FrameSampler::Draw FrameSampler::at(int64_t step, int sample) {
  const auto count = int(frames_.size());
  kernels::Random random(seed_, step, sample, kernels::Use::canvas);
  for (int index =
           order_.of(step / steps_per_pass_)[(step % steps_per_pass_ * batch_ + sample) % count];
       ; index = random.below(count)) {
    const Frame& frame = frames_[index];
    const kernels::FrameSample frame_sample =
        frame_sample_of(frame, draw_canvas(frame, augmentation_, random));
    if (!placed_objects(frame, frame_sample, params_).empty() ||
        random.chance(augmentation_.keep_empty))
      return {index, frame_sample.canvas};
  }
}

Batch make_batch(Value frame_samples, Value objects, Value bytes, const TrainingConfig& config,
                 DType dtype) {
  const Architecture& architecture = config.description.architecture;
  const kernels::TargetParams params = config.target_params(frame_samples.type().samples());
  const Value image =
      emit(ops::WarpFrames{dtype, architecture.height, architecture.width}, frame_samples, bytes);
  const Value targets = emit(ops::PlaceObjects{params}, frame_samples, objects);
  return {image,
          emit(ops::ExtraResult{ops::views_type(params.grid.samples)}, image),
          emit(ops::ExtraResult{ops::slots_type(params.grid.samples, params.grid.slots)}, targets),
          targets,
          emit(ops::DepthTargets{params}, targets, frame_samples, objects, bytes),
          emit(ops::HeatmapTargets{params.grid, config.description.classes.count()}, targets)};
}

StoredBatch allocate_batch(int samples, const TrainingConfig& config, DType dtype,
                           const std::function<Variable(const TensorType&)>& allocate) {
  Graph graph;  // built only to infer the batch's types
  const Value any = graph.read(Variable({DType::u8, {1}}));
  const Batch batch =
      make_batch(graph.read(Variable(ops::frame_samples_type(samples))), any, any, config, dtype);

  return std::apply([&](auto... parts) { return StoredBatch{allocate(parts.type())...}; },
                    batch.parts());
}

Batch read_batch(Graph& graph, const StoredBatch& stored) {
  return std::apply([&](const auto&... parts) { return Batch{graph.read(parts)...}; },
                    stored.parts());
}

void write_batch(const Batch& batch, const StoredBatch& stored) {
  const std::array variables = stored.parts();
  for (size_t i = 0; const Value& part : batch.parts()) part.graph->write(part, variables.at(i++));
}

Variable objects_variable(Device& device, size_t count) {
  return {device, ops::records_type<RoadObject>(DType::u8, {std::max<int64_t>(int64_t(count), 1)})};
}

std::unique_ptr<DataLoader> make_loader(std::span<const Frame> frames, const TrainingConfig& config,
                                        const Shard& shard, const StoredBatch& batch,
                                        Runtime& runtime) {
  const auto draw = [draws = std::make_shared<FrameSampler>(frames, config, shard.total),
                     first = shard.first](int64_t step, int position) {
    return draws->at(step, first + position);
  };
  SampleSource source{
      "frame",     {DType::u8},
      {},          [frames](int index, std::span<std::byte> to) { frames[index].read_into(to); },
      shard.count, [draw](int64_t step, int position) { return draw(step, position).frame; }};
  std::vector<RoadObject> objects;
  std::vector<int> first_objects;
  for (const Frame& frame : frames) {
    source.elements.push_back(frame.bytes());
    first_objects.push_back(int(objects.size()));
    objects.insert(objects.end(), frame.objects.begin(), frame.objects.end());
  }
  auto loader =
      std::make_unique<DataLoader>(std::move(source), config.trainer.data_budget, runtime);

  const Variable samples(ops::frame_samples_type(shard.count));
  loader->feed(samples, [=, own = loader.get()](int64_t step, int position) {
    const auto [index, canvas] = draw(step, position);
    const Frame& frame = frames[index];
    kernels::FrameSample sample = frame_sample_of(frame, canvas);
    sample.first_object = first_objects[index];
    sample.pixels_at = own->offset(index, position);
    if (!frame.files.depths.empty()) sample.depths_at = sample.pixels_at + frame.depths_offset();
    return sample;
  });
  const Variable stored = objects_variable(*runtime.device, objects.size());
  stored.upload_at(0, std::as_bytes(std::span(objects)));
  Graph graph;
  write_batch(make_batch(graph.read(samples), graph.read(stored), graph.read(loader->field()),
                         config, runtime.dtype),
              batch);
  loader->augment(graph);
  return loader;
}

}  // namespace ingot::monouni
