#include "models/monouni/draws.h"

namespace ingot::monouni {

kernels::Canvas draw_canvas(const Frame& frame, const Augmentation& chances,
                            kernels::Random& random) {
  const double cx = frame.camera.cx;
  const double cy = frame.camera.cy;
  kernels::Canvas canvas{};
  if (random.chance(chances.mirror)) {
    const bool left = 2 * cx < frame.width;
    canvas.mirror_first = left ? 0 : int(2 * cx - frame.width + 2) - 1;
    canvas.mirror_end = left ? int(2 * cx) + 1 : frame.width;
  }
  const double kept = random.chance(chances.crop) ? random.uniform(chances.smallest_crop, 1) : 1;
  canvas.crop_left = int(cx - kept * cx);
  canvas.crop_top = int(cy - kept * cy);
  canvas.crop_width = std::max(int(frame.width * kept), 1);
  canvas.crop_height = std::max(int(frame.height * kept), 1);
  const double grown =
      random.chance(chances.expand) ? random.uniform(1, chances.largest_expansion) : 1;
  canvas.paste_left = int(kept * cx * (grown - 1));
  canvas.paste_top = int(kept * cy * (grown - 1));
  canvas.width = int(canvas.crop_width * grown);
  canvas.height = int(canvas.crop_height * grown);
  canvas.zoom = float(kept * grown);
  return canvas;
}

kernels::FrameSample frame_sample_of(const Frame& frame, const kernels::Canvas& canvas) {
  return {frame.camera, frame.width, frame.height, canvas, 0, int(frame.objects.size())};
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

Draws::Draws(std::span<const Frame> frames, const TrainingOptions& options, int batch)
    : frames_(frames),
      seed_(options.seed),
      chances_(options.augmentation),
      params_(options.target_params(1)),
      batch_(batch),
      steps_per_pass_(options.last_batch.steps_for(int(frames.size()), batch)),
      order_(int(frames.size()), seed_) {}

Draws::Draw Draws::at(int64_t step, int sample) {
  const auto count = int(frames_.size());
  kernels::Random random(seed_, step, sample, kernels::Use::canvas);
  for (int index =
           order_.of(step / steps_per_pass_)[(step % steps_per_pass_ * batch_ + sample) % count];
       ; index = random.below(count)) {
    const Frame& frame = frames_[index];
    const kernels::FrameSample frame_sample =
        frame_sample_of(frame, draw_canvas(frame, chances_, random));
    if (!placed_objects(frame, frame_sample, params_).empty() || random.chance(chances_.keep_empty))
      return {index, frame_sample.canvas};
  }
}

}  // namespace ingot::monouni
