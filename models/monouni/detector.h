// From a frame in memory to its objects.
#pragma once

#include "engine/program.h"
#include "models/inference_session.h"
#include "models/monouni/config.h"

namespace ingot::monouni {

// Converts one frame's kernels::Detection rows to objects, keeping those that score at least
// `threshold`. The rows' order, from the highest score down, is kept.
std::vector<RoadObject> objects_in(std::span<const float> detections, float threshold);

class Detector final : public DetectionSession {
 public:
  Detector(const ModelFile& model, const Config& config, Runtime& runtime);

  const Description& description() const { return description_; }
  const std::string& class_name(int class_id) const override {
    return description_.classes.name(class_id);
  }
  bool needs_ground() const override { return description_.tilted; }
  std::vector<RoadObject> detect(const Picture& frame, const Camera& camera, size_t max_objects,
                                 const ProgressCallback& on_progress) override;

 private:
  std::vector<RoadObject> objects_above_threshold(size_t max_objects) const;
  void reserve(size_t bytes);

  Runtime& runtime_;
  Description description_;
  float threshold_;
  ParameterStore store_;
  Variable frame_sample_, pixels_, image_, views_, after_, slots_, detections_;
  // The trunk runs once for a frame. The heads run repeatedly, each time on the next highest peaks,
  // until the scores fall below the threshold.
  std::optional<Program> trunk_, heads_;
  std::optional<Program> warp_;  // rebuilt when a larger frame arrives
};

const PredictorSpec& predictor_spec();

}  // namespace ingot::monouni
