#include "models/monouni/frame_supply.h"

#include "engine/ops/detection/frames.h"

namespace ingot::monouni {

FrameSupply::FrameSupply(std::span<const Frame> frames, const TrainingOptions& options,
                         const Shard& shard, const StoredBatch& batch, Runtime& runtime)
    : frames_(frames),
      shard_(shard),
      draws_(frames, options, shard.total),
      store_(contents(), options.data_budget, runtime),
      frame_samples_(ops::frame_samples_type(shard.count)),
      plan_(
          frame_samples_, [this](int64_t step) { return frame_samples_of(step); }, runtime),
      make_batch_(batch_graph(options, batch, runtime), runtime) {}

PhotoStore::Contents FrameSupply::contents() {
  std::vector<int64_t> bytes;
  std::ranges::transform(frames_, std::back_inserter(bytes), &Frame::bytes);
  return {
      "frame", bytes, [this](int index, std::span<std::byte> to) { frames_[index].read_into(to); },
      shard_.count,
      [this](int64_t step, int sample) { return draws_.at(step, shard_.first + sample).frame; }};
}

Graph FrameSupply::batch_graph(const TrainingOptions& options, const StoredBatch& batch,
                               Runtime& runtime) {
  std::vector<RoadObject> objects;
  for (const Frame& frame : frames_) {
    first_objects_.push_back(int(objects.size()));
    objects.insert(objects.end(), frame.objects.begin(), frame.objects.end());
  }
  const Variable stored = objects_variable(*runtime.device, objects.size());
  stored.upload_at(0, std::as_bytes(std::span(objects)));

  Graph graph;
  write_batch(make_batch(graph.read(frame_samples_), graph.read(stored), graph.read(store_.bytes()),
                         options, runtime.dtype),
              batch);
  return graph;
}

HostTensor FrameSupply::frame_samples_of(int64_t step) {
  std::vector<kernels::FrameSample> frame_samples;
  for (int sample = 0; sample < shard_.count; ++sample) {
    const auto [index, canvas] = draws_.at(step, shard_.first + sample);
    const Frame& frame = frames_[index];
    kernels::FrameSample& frame_sample = frame_samples.emplace_back(frame_sample_of(frame, canvas));
    frame_sample.first_object = first_objects_[index];
    frame_sample.pixels_at = store_.place_of(index, sample);
    if (!frame.files.depths.empty())
      frame_sample.depths_at = frame_sample.pixels_at + frame.depths_offset();
  }
  return HostTensor::of(frame_samples);
}

void FrameSupply::draw(int64_t step) {
  plan_.take(step);
  store_.bring(step);
  make_batch_.run();
}

}  // namespace ingot::monouni
