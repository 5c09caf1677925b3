// What a program that embeds Ingot knows of a trained model: memory in, and memory out. A family
// gives the same results here as in `ingot predict`.
#pragma once

#include "engine/progress_callback.h"
#include "engine/runtime.h"
#include "io/annotations/camera.h"
#include "io/annotations/clicks.h"
#include "io/annotations/faces/annotations.h"
#include "io/config/schema.h"
#include "io/image/picture.h"
#include "io/volume/volume.h"
#include "models/model_file.h"

namespace ingot {

// The label value of each of a scan's voxels.
using LabelMap = std::vector<uint16_t>;

// One of those below.
class InferenceSession {
 public:
  virtual ~InferenceSession() = default;
};

class SegmentationSession : public InferenceSession {
 public:
  // The counts of channels that a scan may have, the usual one first.
  virtual std::vector<int> channel_counts() const = 0;
  virtual int highest_label() const = 0;
  virtual LabelMap segment(Volume scan, const ProgressCallback& on_progress) = 0;
};

// A scan that stays on the device between clicks.
class Interaction {
 public:
  virtual ~Interaction() = default;
  // From all of the clicks so far.
  virtual LabelMap refine(std::span<const Click> clicks) = 0;
};

class ClickSession : public SegmentationSession {
 public:
  // It must not outlive this.
  virtual std::unique_ptr<Interaction> interact(Volume scan) = 0;
};

// One standard deviation of a landmark's heat map.
struct Ellipse {
  float major, minor;
  float degrees;  // of the major axis, from x towards y
};

struct Landmarks {
  Points points;
  std::vector<Ellipse> ellipses;
  int empty_maps = 0;
};

struct FoundFace {
  Square square;  // the last that the network saw
  Landmarks landmarks;
  float confidence = 0;  // from 0 to 1
};

// `detected` lies around a face detector's box.
class LandmarkSession : public InferenceSession {
 public:
  virtual int landmark_count() const = 0;
  // With no box, every face that the photograph has, from left to right.
  virtual std::vector<FoundFace> find_faces(const Picture& photo,
                                            const std::optional<Square>& detected,
                                            const ProgressCallback& on_progress) = 0;
  // Faster, since it needs no confidence for a box. With none, it refuses unless there is one face.
  virtual Landmarks find(const Picture& photo, const std::optional<Square>& detected,
                         const ProgressCallback& on_progress) = 0;
};

class DetectionSession : public InferenceSession {
 public:
  // No frame has this many. It bounds the time that a threshold near 0 takes.
  static constexpr size_t kMaxObjects = 2048;

  virtual const std::string& class_name(int class_id) const = 0;
  // Whether its training had tilted cameras, so that one with no ground plane cannot pass for
  // level.
  virtual bool needs_ground() const = 0;
  // From the highest score down. Of more than `most`, it gives the first, with a warning.
  virtual std::vector<RoadObject> detect(const Picture& frame, const Camera& camera, size_t most,
                                         const ProgressCallback& on_progress) = 0;
};

class ColouringSession : public InferenceSession {
 public:
  // The side of the square that it gives.
  virtual int size() const = 0;
  virtual Picture colour(Picture line, Picture reference, const ProgressCallback& on_progress) = 0;
};

// The part of a family that libingot.so links: it needs no training code and no file readers.
struct PredictorSpec {
  std::vector<std::string> names;  // the values of the setting `family` that select it
  Schema (*schema)(const Settings&);
  std::function<std::unique_ptr<InferenceSession>(const ModelFile&, const Settings&, Runtime&)>
      open;
  bool ensembles = false;  // it averages several folds, and a run keeps its validation masks
};

template <class Session>
std::unique_ptr<InferenceSession> make_session(const ModelFile& model, const Settings& settings,
                                               Runtime& runtime) {
  return std::make_unique<Session>(model, settings, runtime);
}

// Starts with the families of families.h.
std::vector<const PredictorSpec*>& predictors();
// Refuses a name that no family has.
const PredictorSpec& predictor_named(const std::string& family);

// Returns the settings that the model was trained with, after `change`. Refuses a change that only
// training could follow.
Settings inference_settings(const ModelFile& model,
                            const std::function<Settings(const Settings&)>& change);

// `settings` come from inference_settings. The runtime must outlive the session.
inline std::unique_ptr<InferenceSession> open_session(const ModelFile& model,
                                                      const Settings& settings, Runtime& runtime) {
  return predictor_named(settings["family"].text()).open(model, settings, runtime);
}

// What messages call a scan that has no file.
constexpr const char* kScanInMemory = "the volume";

}  // namespace ingot
