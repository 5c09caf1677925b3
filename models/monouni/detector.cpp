#include "models/monouni/detector.h"

#include <numeric>

#include "engine/ops/detection/frames.h"
#include "engine/passes/fold_batch_norms.h"
#include "io/console.h"

namespace ingot::monouni {

std::vector<RoadObject> objects_in(std::span<const float> detections, float threshold) {
  std::vector<kernels::Detection> rows(detections.size_bytes() / sizeof(kernels::Detection));
  std::ranges::copy(std::as_bytes(detections), std::as_writable_bytes(std::span(rows)).begin());
  std::vector<RoadObject> objects;
  for (const kernels::Detection& d : rows) {
    if (d.score > 0 && d.score >= threshold)
      objects.push_back({int(d.class_id), 0, 0, d.alpha, d.box, d.height, d.width, d.length, d.foot,
                         d.yaw, d.score});
  }
  return objects;
}

FrameNetwork::FrameNetwork(const Description& description, ParameterStore& store, int batch,
                           Runtime& runtime, const ModelFile* model)
    : runtime_(runtime),
      frame_samples_(*runtime.device, ops::frame_samples_type(batch)),
      image_(TensorType::activation(
          runtime.dtype, batch,
          {1, description.architecture.height, description.architecture.width}, 3)),
      views_(ops::views_type(batch)),
      after_(*runtime.device, ops::slots_type(batch, 1)) {
  Graph once;
  Graph each;
  const Trunk maps = trunk(Scope(once, store), once.read(image_), description);
  const Trunk kept{{}, each.read(once.output(maps.feature)), each.read(once.output(maps.heat))};
  const Value slots = peaks(kept.heat, description, each.read(after_));
  slots_ = each.output(slots);
  detections_ =
      each.output(monouni::detect(Scope(each, store), kept, each.read(views_), description, slots));
  if (!store.allocated()) store.allocate(*runtime.device);
  if (model)
    with_model_context(*model, [&] { store.load(without_batch_counters(model->weights)); });
  trunk_.emplace(fold_batch_norms(once, store), runtime);
  heads_.emplace(fold_batch_norms(each, store), runtime);
}

void FrameNetwork::reserve(size_t bytes) {
  if (warp_ && pixels_.type().bytes() >= bytes) return;
  warp_.reset();
  pixels_ = Variable({DType::u8, {int64_t(bytes)}});
  Graph graph;
  const Index3 size = image_.type().size();
  const Value image = emit(ops::WarpFrames{runtime_.dtype, size[1], size[2]},
                           graph.read(frame_samples_), graph.read(pixels_));
  graph.write(emit(ops::ExtraResult{views_.type()}, image), views_);
  graph.write(image, image_);
  warp_.emplace(graph, runtime_);
}

void FrameNetwork::upload(std::span<const FrameQuery> queries) {
  const auto bytes_of = [](const PictureView& frame) {
    return sizeof(Colour) * frame.width * frame.height;
  };
  std::vector<kernels::FrameSample> samples;
  size_t bytes = 0;
  for (const auto& [frame, camera, name] : queries) {
    samples.push_back({.camera = camera,
                       .width = frame.width,
                       .height = frame.height,
                       .canvas = kernels::Canvas::whole(frame.width, frame.height),
                       .pixels_at = int64_t(bytes)});
    bytes += bytes_of(frame);
  }
  reserve(bytes);
  for (size_t i = 0; i < queries.size(); ++i) {
    const PictureView& given = queries[i].frame;
    const Picture copy = given.is_contiguous() ? Picture() : given.copy();
    const PictureView frame = given.is_contiguous() ? given : copy;
    pixels_.upload_at(samples[i].pixels_at, std::as_bytes(std::span(frame.data, bytes_of(frame))));
  }
  samples.resize(batch(), kernels::FrameSample(samples.back()));
  frame_samples_.upload_at(0, std::as_bytes(std::span(samples)));
}

std::vector<std::vector<RoadObject>> FrameNetwork::detect(std::span<const FrameQuery> queries,
                                                          float threshold, size_t max_objects) {
  upload(queries);
  warp_->run();
  trunk_->run();

  std::vector<std::vector<RoadObject>> objects(queries.size());
  std::vector<kernels::Slot> slots(slots_.type().bytes() / sizeof(kernels::Slot));
  const size_t each = slots.size() / batch();
  std::vector<kernels::Slot> last(batch(), {-1, 0});
  std::vector<size_t> unfinished(queries.size());
  std::iota(unfinished.begin(), unfinished.end(), 0);
  // A peak whose box has a negative size gives no object, so the loop bounds the peaks too.
  for (size_t peaks = 0; peaks <= DetectionSession::kMaxObjects && !unfinished.empty();
       peaks += each) {
    after_.upload_at(0, std::as_bytes(std::span(last)));
    heads_->run();
    const HostTensor found = detections_.download();
    check_finite(found);
    slots_.download_at(0, std::as_writable_bytes(std::span(slots)));
    const std::span<const float> rows = found.values<float>();
    const size_t values = rows.size() / batch();
    std::erase_if(unfinished, [&](size_t i) {
      for (const RoadObject& object : objects_in(rows.subspan(i * values, values), 0)) {
        if (object.score < threshold) return true;
        objects[i].push_back(object);
      }
      last[i] = slots[(i + 1) * each - 1];
      return !last[i].filled() || objects[i].size() > max_objects;
    });
  }
  return objects;
}

Detector::Detector(const ModelFile& model, const Config& config, Runtime& runtime)
    : runtime_(runtime),
      description_(Description::for_use(model, config.slots)),
      threshold_(config.threshold),
      as_stored_(config.as_stored),
      store_(runtime.dtype),
      single_(description_, store_, 1, runtime, &model) {}

// One frame already keeps a CPU busy.
FrameNetwork& Detector::network_for(size_t frames) {
  constexpr int kGpuBatch = 8;
  if (runtime_.device->gpu_identity().empty() || 2 * frames <= kGpuBatch) return single_;
  if (!batched_) batched_.emplace(description_, store_, kGpuBatch, runtime_);
  return *batched_;
}

std::vector<std::vector<RoadObject>> Detector::detect(std::span<const FrameQuery> queries,
                                                      size_t max_objects,
                                                      const ProgressCallback& on_progress) {
  std::vector<std::vector<RoadObject>> all;
  while (all.size() < queries.size()) {
    if (on_progress) on_progress((double(all.size()) + 0.1) / double(queries.size()));
    const auto left = queries.subspan(all.size());
    FrameNetwork& network = network_for(left.size());
    const auto batch = left.first(std::min(left.size(), network.batch()));
    for (std::vector<RoadObject>& objects : network.detect(batch, threshold_, max_objects)) {
      if (objects.size() > max_objects) {
        warn(with_subject(queries[all.size()].name,
                          fmt::format("the frame has over {} objects, and the rest are left out. "
                                      "Raise prediction.threshold",
                                      max_objects)));
        objects.resize(max_objects);
      }
      all.push_back(std::move(objects));
    }
  }
  return all;
}

const PredictorSpec& predictor_spec() {
  static const PredictorSpec spec{{"monouni"}, schema_of<Config>, make_session<Detector>};
  return spec;
}

}  // namespace ingot::monouni
