// Which frame each sample of each step shows, and on what canvas. It depends on the seed alone.
#pragma once

#include "kernels/core/random.h"
#include "models/monouni/dataset.h"
#include "models/monouni/options.h"

namespace ingot::monouni {

kernels::Canvas draw_canvas(const Frame& frame, const Augmentation& chances,
                            kernels::Random& random);
// With no place on a device yet.
kernels::FrameSample frame_sample_of(const Frame& frame, const kernels::Canvas& canvas);
// Of those that have a slot.
std::vector<kernels::PlacedObject> placed_objects(const Frame& frame,
                                                  const kernels::FrameSample& frame_sample,
                                                  const kernels::TargetParams& params);

class Draws {
 public:
  struct Draw {
    int frame;
    kernels::Canvas canvas;
  };

  // `batch` is over all ranks.
  Draws(std::span<const Frame> frames, const TrainingOptions& options, int batch);

  // Of one pass over the frames. A last batch is filled from the start of the pass, or dropped.
  int steps_per_pass() const { return steps_per_pass_; }
  Draw at(int64_t step, int sample);

 private:
  std::span<const Frame> frames_;
  uint64_t seed_;
  Augmentation chances_;
  kernels::TargetParams params_;
  int batch_, steps_per_pass_;
  EpochOrder order_;
};

}  // namespace ingot::monouni
