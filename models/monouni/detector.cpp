#include "models/monouni/detector.h"

#include "engine/ops/detection/frames.h"
#include "engine/passes/fold_batch_norms.h"
#include "io/console.h"
#include "models/batch_counters.h"

namespace ingot::monouni {

float threshold_of(const Settings& settings) {
  return float(settings.number("prediction.threshold", 0, 1));
}

std::vector<RoadObject> objects_in(std::span<const float> detections, float threshold) {
  std::vector<kernels::Detection> rows(detections.size_bytes() / sizeof(kernels::Detection));
  std::ranges::copy(std::as_bytes(detections), std::as_writable_bytes(std::span(rows)).begin());
  std::vector<RoadObject> objects;
  for (const kernels::Detection& d : rows) {
    if (d.score > 0 && d.score >= threshold)
      objects.push_back(
          {int(d.kind), 0, 0, d.alpha, d.box, d.height, d.width, d.length, d.foot, d.yaw, d.score});
  }
  return objects;
}

Detector::Detector(const Model& model, const Settings& settings, Runtime& runtime)
    : runtime_(runtime),
      description_(read_description<Description>(model)),
      threshold_(threshold_of(settings)),
      store_(runtime.dtype),
      shot_(*runtime.device, ops::shots_type(1)),
      image_(TensorType::activation(
          runtime.dtype, 1, {1, description_.architecture.height, description_.architecture.width},
          3)),
      views_(ops::views_type(1)),
      network_(network_graph(model), runtime) {}

Graph Detector::network_graph(const Model& model) {
  Graph graph;
  const Scope scope(graph, store_);
  const Trunk maps = trunk(scope, graph.read(image_), description_);
  found_ = graph.output(monouni::detect(scope, maps, graph.read(views_), description_));
  store_.allocate(*runtime_.device);
  blaming(model, [&] { store_.load(without_batch_counters(model.weights)); });
  return fold_batch_norms(graph, store_);
}

void Detector::make_room(size_t bytes) {
  if (warp_ && pixels_.type().bytes() >= bytes) return;
  warp_.reset();
  pixels_ = Variable({DType::u8, {int64_t(bytes)}});
  Graph graph;
  const Value image = emit(ops::WarpFrames{runtime_.dtype, description_.architecture.height,
                                           description_.architecture.width},
                           graph.read(shot_), graph.read(pixels_));
  graph.write(emit(ops::ExtraResult{views_.type()}, image), views_);
  graph.write(image, image_);
  warp_.emplace(graph, runtime_);
}

std::vector<RoadObject> Detector::detect(const Picture& frame, const Camera& camera,
                                         const Monitor& monitor) {
  check_camera_fits(camera, frame.width, frame.height);
  if (description_.tilted && camera.up.y == -1 && !std::exchange(warned_of_level_ground_, true)) {
    warn(
        "the model was trained with ground planes, and this frame has none, so its camera is taken "
        "to be level. If it is pitched, give the plane, or depths will be off");
  }
  const auto pixels = std::as_bytes(std::span(frame.pixels));
  make_room(pixels.size());
  const kernels::Shot shot{camera, frame.width, frame.height,
                           kernels::Canvas::whole(frame.width, frame.height)};
  shot_.upload_at(0, std::as_bytes(std::span(&shot, 1)));
  pixels_.upload_at(0, pixels);
  if (monitor) monitor(0.1);
  warp_->run();
  network_.run();
  const HostTensor found = found_.download();
  check_finite(found);
  return objects_in(found.values<float>(), threshold_);
}

}  // namespace ingot::monouni
