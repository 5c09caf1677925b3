// The loss and the detections of the held-out frames, with the weights that are being trained. It
// takes one frame at a time, so the number of ranks changes nothing.
#pragma once

#include "engine/program.h"
#include "models/monouni/dataset.h"
#include "models/monouni/loss.h"

namespace ingot::monouni {

class Validator {
 public:
  struct Result {
    double loss;  // a frame's mean, with equal weights
    std::vector<std::vector<RoadObject>> found;
  };

  Validator(std::span<const Frame> frames, const TrainingOptions& options, ParameterStore& store,
            Runtime& runtime);

  // Every rank takes its share, and gets the whole result.
  Result run(float threshold) const;

 private:
  Graph graph_of(const TrainingOptions& options, ParameterStore& store, DType dtype);

  std::span<const Frame> frames_;
  ProcessGroup group_;
  Variable frame_sample_, objects_, pixels_, loss_, found_;
  Program program_;
};

}  // namespace ingot::monouni
