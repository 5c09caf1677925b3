// From frames in memory to their objects.
#pragma once

#include "engine/program.h"
#include "models/inference_session.h"
#include "models/monouni/config.h"

namespace ingot::monouni {

// Converts one frame's kernels::Detection rows to objects, keeping those that score at least
// `threshold`. The rows' order, from the highest score down, is kept.
std::vector<RoadObject> objects_in(std::span<const float> detections, float threshold);

// The programs that detect objects in a fixed number of frames at once.
class FrameNetwork {
 public:
  // Allocates `store` if it has no memory yet, and then loads the weights of any `model`.
  FrameNetwork(const Description& description, ParameterStore& store, int batch, Runtime& runtime,
               const ModelFile* model = nullptr);

  size_t batch() const { return image_.type().samples(); }
  // Takes up to a batch of frames. A frame's list may be cut short once it is over `max_objects`.
  std::vector<std::vector<RoadObject>> detect(std::span<const FrameQuery> queries, float threshold,
                                              size_t max_objects);

 private:
  void upload(std::span<const FrameQuery> queries);
  void reserve(size_t bytes);

  Runtime& runtime_;
  Variable frame_samples_, pixels_, image_, views_, after_, slots_, detections_;
  // The trunk runs once for a frame. The heads run repeatedly, each time on the next highest peaks,
  // until the scores fall below the threshold.
  std::optional<Program> trunk_, heads_;
  std::optional<Program> warp_;  // rebuilt when larger frames arrive
};

class Detector final : public DetectionSession {
 public:
  Detector(const ModelFile& model, const Config& config, Runtime& runtime);

  const Description& description() const { return description_; }
  const std::string& class_name(int class_id) const override {
    return description_.classes.name(class_id);
  }
  bool needs_ground() const override { return description_.tilted; }
  Json read_settings() const override { return {{"as_stored", as_stored_}}; }
  std::vector<std::vector<RoadObject>> detect(std::span<const FrameQuery> queries,
                                              size_t max_objects,
                                              const ProgressCallback& on_progress) override;

 private:
  FrameNetwork& network_for(size_t frames);

  Runtime& runtime_;
  Description description_;
  float threshold_;
  bool as_stored_;
  ParameterStore store_;
  FrameNetwork single_;
  std::optional<FrameNetwork> batched_;  // built on first use
};

const PredictorSpec& predictor_spec();

}  // namespace ingot::monouni
