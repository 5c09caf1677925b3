#include "engine/ops/detection/frames.h"
#include "models/monouni/detector.h"
#include "models/monouni/training.h"

namespace ingot::monouni {
namespace {

size_t max_objects(std::span<const Frame> frames) {
  return std::ranges::max_element(frames, {}, [](auto& f) { return f.objects.size(); })
      ->objects.size();
}

}  // namespace

ValidationPass::ValidationPass(std::span<const Frame> frames, const TrainingConfig& config,
                               ParameterStore& store, Runtime& runtime)
    : frames_(frames),
      group_(runtime.group),
      frame_sample_(ops::frame_samples_type(1)),
      objects_(objects_variable(*runtime.device, max_objects(frames))),
      pixels_({DType::u8, {std::ranges::max_element(frames, {}, &Frame::bytes)->bytes()}}),
      program_(graph_of(config, store, runtime.dtype), runtime) {}

Graph ValidationPass::graph_of(const TrainingConfig& config, ParameterStore& store, DType dtype) {
  Graph graph;
  const Scope scope(graph, store);
  const Description& description = config.description;
  const Batch in = make_batch(graph.read(frame_sample_), graph.read(objects_), graph.read(pixels_),
                              config, dtype);
  const Trunk maps = trunk(scope, in.image, description);
  const RegionHeads heads = region_heads(scope, maps.feature, in.slots, in.views, description);
  const Value weights = graph.constant(weights_tensor(equal_weights()), Layout::channels);
  loss_ = graph.output(loss_of(maps.heat, heads, in, weights, Over::own_samples).total);
  detections_ = graph.output(detect(scope, maps, in.views, description));
  return graph;
}

ValidationPass::Result ValidationPass::run(float threshold) const {
  const Shard shard = group_.shard_of(int(frames_.size()));
  const size_t row = 1 + detections_.type().stored_elements();  // the loss, and the detections
  std::vector<float> rows(frames_.size() * row);
  const auto run_frame = [&](size_t own, const Picture& picture) {
    const size_t index = shard.first + own;
    const kernels::FrameSample frame_sample = frame_sample_of(frames_[index]);
    frame_sample_.upload_at(0, std::as_bytes(std::span(&frame_sample, 1)));
    objects_.upload_at(0, std::as_bytes(std::span(frames_[index].objects)));
    pixels_.upload_at(0, std::as_bytes(std::span(picture.pixels)));
    program_.run();
    const std::span<float> results = std::span(rows).subspan(index * row, row);
    results[0] = loss_.download().values<float>()[0];
    detections_.download_at(0, std::as_writable_bytes(results.subspan(1)));
  };
  for_each_picture(frames_.subspan(shard.first, shard.count), "validating frame", run_frame);
  group_.all_reduce(rows);

  Result result{0, {}};
  for (size_t first = 0; first < rows.size(); first += row) {
    result.loss += rows[first] / double(frames_.size());
    result.detections.push_back(objects_in(std::span(rows).subspan(first + 1, row - 1), threshold));
  }
  return result;
}

}  // namespace ingot::monouni
