// From a frame in memory to its objects.
#pragma once

#include "engine/program.h"
#include "models/deployment.h"
#include "models/monouni/description.h"
#include "models/monouni/network.h"

namespace ingot::monouni {

// The setting prediction.threshold.
float threshold_of(const Settings& settings);
// Those of one frame's detections that score at least `threshold`, from the highest down.
std::vector<RoadObject> objects_in(std::span<const float> detections, float threshold);

class Detector final : public ObjectDeployment {
 public:
  Detector(const Model& model, const Settings& settings, Runtime& runtime);

  const Description& description() const { return description_; }
  const std::string& class_name(int kind) const override { return description_.classes.name(kind); }
  std::vector<RoadObject> detect(const Picture& frame, const Camera& camera,
                                 const Monitor& monitor) override;

 private:
  Graph network_graph(const Model& model);
  void make_room(size_t bytes);

  Runtime& runtime_;
  Description description_;
  float threshold_;
  ParameterStore store_;
  Variable shot_, pixels_, image_, views_, found_;
  Program network_;
  std::optional<Program> warp_;  // apart, since it is made again for a larger frame
  bool warned_of_level_ground_ = false;
};

}  // namespace ingot::monouni
