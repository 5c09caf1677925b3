#include "models/monouni/frame_supply.h"

#include "engine/ops/detection/frames.h"

namespace ingot::monouni {

FrameSupply::FrameSupply(std::span<const Frame> frames, const TrainingOptions& options,
                         const Share& share, const StoredBatch& batch, Runtime& runtime)
    : frames_(frames),
      share_(share),
      draws_(frames, options, share.total),
      store_(contents(), options.data_budget, runtime),
      shots_(ops::shots_type(share.count)),
      plan_(
          shots_, [this](int64_t step) { return shots_of(step); }, runtime),
      make_batch_(batch_graph(options, batch, runtime), runtime) {}

PhotoStore::Contents FrameSupply::contents() {
  std::vector<int64_t> bytes;
  std::ranges::transform(frames_, std::back_inserter(bytes), &Frame::bytes);
  return {
      "frame", bytes, [this](int index, std::span<std::byte> to) { frames_[index].read_into(to); },
      share_.count,
      [this](int64_t step, int sample) { return draws_.at(step, share_.first + sample).frame; }};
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
  write_batch(make_batch(graph.read(shots_), graph.read(stored), graph.read(store_.bytes()),
                         options, runtime.dtype),
              batch);
  return graph;
}

HostTensor FrameSupply::shots_of(int64_t step) {
  std::vector<kernels::Shot> shots;
  for (int sample = 0; sample < share_.count; ++sample) {
    const auto [index, canvas] = draws_.at(step, share_.first + sample);
    const Frame& frame = frames_[index];
    kernels::Shot& shot = shots.emplace_back(shot_of(frame, canvas));
    shot.first_object = first_objects_[index];
    shot.pixels_at = store_.place_of(index, sample);
    if (!frame.files.depths.empty()) shot.depths_at = shot.pixels_at + frame.depths_offset();
  }
  return HostTensor::of(shots);
}

void FrameSupply::draw(int64_t step) {
  plan_.take(step);
  store_.bring(step);
  make_batch_.run();
}

}  // namespace ingot::monouni
