#include "models/monouni/detector.h"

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

Detector::Detector(const ModelFile& model, const Config& config, Runtime& runtime)
    : runtime_(runtime),
      description_(Description::for_use(model, config.slots)),
      threshold_(config.threshold),
      store_(runtime.dtype),
      frame_sample_(*runtime.device, ops::frame_samples_type(1)),
      image_(TensorType::activation(
          runtime.dtype, 1, {1, description_.architecture.height, description_.architecture.width},
          3)),
      views_(ops::views_type(1)),
      after_(*runtime.device, ops::slots_type(1, 1)) {
  Graph once;
  Graph each;
  const Trunk maps = trunk(Scope(once, store_), once.read(image_), description_);
  const Trunk kept{{}, each.read(once.output(maps.feature)), each.read(once.output(maps.heat))};
  const Value slots = peaks(kept.heat, description_, each.read(after_));
  slots_ = each.output(slots);
  detections_ = each.output(
      monouni::detect(Scope(each, store_), kept, each.read(views_), description_, slots));
  store_.allocate(*runtime_.device);
  with_model_context(model, [&] { store_.load(without_batch_counters(model.weights)); });
  trunk_.emplace(fold_batch_norms(once, store_), runtime_);
  heads_.emplace(fold_batch_norms(each, store_), runtime_);
}

void Detector::reserve(size_t bytes) {
  if (warp_ && pixels_.type().bytes() >= bytes) return;
  warp_.reset();
  pixels_ = Variable({DType::u8, {int64_t(bytes)}});
  Graph graph;
  const Value image = emit(ops::WarpFrames{runtime_.dtype, description_.architecture.height,
                                           description_.architecture.width},
                           graph.read(frame_sample_), graph.read(pixels_));
  graph.write(emit(ops::ExtraResult{views_.type()}, image), views_);
  graph.write(image, image_);
  warp_.emplace(graph, runtime_);
}

std::vector<RoadObject> Detector::detect(const Picture& frame, const Camera& camera,
                                         size_t max_objects, const ProgressCallback& on_progress) {
  check_camera_fits(camera, frame.width, frame.height);
  const auto pixels = std::as_bytes(std::span(frame.pixels));
  reserve(pixels.size());
  const kernels::FrameSample frame_sample{camera, frame.width, frame.height,
                                          kernels::Canvas::whole(frame.width, frame.height)};
  frame_sample_.upload_at(0, std::as_bytes(std::span(&frame_sample, 1)));
  pixels_.upload_at(0, pixels);
  if (on_progress) on_progress(0.1);
  warp_->run();
  trunk_->run();
  std::vector<RoadObject> objects = objects_above_threshold(max_objects);
  if (objects.size() > max_objects) {
    warn(
        fmt::format("a frame has over {} objects, and the rest are left out. Raise "
                    "prediction.threshold",
                    max_objects));
    objects.resize(max_objects);
  }
  return objects;
}

std::vector<RoadObject> Detector::objects_above_threshold(size_t max_objects) const {
  std::vector<RoadObject> objects;
  kernels::Slot last{-1, 0};
  // A peak whose box has a negative size gives no object, so the loop bounds the peaks too.
  for (size_t peaks = 0; peaks <= kMaxObjects; peaks += description_.architecture.slots) {
    after_.upload_at(0, std::as_bytes(std::span(&last, 1)));
    heads_->run();
    const HostTensor found = detections_.download();
    check_finite(found);
    for (const RoadObject& object : objects_in(found.values<float>(), 0)) {
      if (object.score < threshold_) return objects;
      objects.push_back(object);
    }
    slots_.download_at(slots_.type().stored_elements() - 2,
                       std::as_writable_bytes(std::span(&last, 1)));
    if (!last.filled() || objects.size() > max_objects) break;
  }
  return objects;
}

const PredictorSpec& predictor_spec() {
  static const PredictorSpec spec{{"monouni"}, schema_of<Config>, make_session<Detector>};
  return spec;
}

}  // namespace ingot::monouni
