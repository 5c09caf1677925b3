// From a frame in memory to its objects.
#pragma once

#include "engine/program.h"
#include "models/inference_session.h"
#include "models/monouni/config.h"
#include "models/monouni/network.h"

namespace ingot::monouni {

// Those of one frame's detections that score at least `threshold`, from the highest down.
std::vector<RoadObject> objects_in(std::span<const float> detections, float threshold);

class Detector final : public DetectionSession {
 public:
  Detector(const ModelFile& model, const Config& config, Runtime& runtime);

  const Description& description() const { return description_; }
  const std::string& class_name(int class_id) const override {
    return description_.classes.name(class_id);
  }
  bool needs_ground() const override { return description_.tilted; }
  std::vector<RoadObject> detect(const Picture& frame, const Camera& camera, size_t most,
                                 const ProgressCallback& on_progress) override;

 private:
  void compile(const ModelFile& model);
  std::vector<RoadObject> objects_above_threshold(size_t most) const;
  void make_room(size_t bytes);

  Runtime& runtime_;
  Description description_;
  float threshold_;
  ParameterStore store_;
  Variable frame_sample_, pixels_, image_, views_, after_, slots_, found_;
  // The heads fill the slots again and again, for as long as the peaks reach the threshold.
  std::optional<Program> trunk_, heads_;
  std::optional<Program> warp_;  // made again for a larger frame
};

const PredictorSpec& predictor_spec();

}  // namespace ingot::monouni
