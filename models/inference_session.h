// Inference on data in memory, as the C API uses it. A session gives the same results as `ingot
// predict`.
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
#include "models/segmentation/scan.h"

namespace ingot {

// The label value of each of a scan's voxels.
using LabelMap = std::vector<uint16_t>;

// A loaded model. Callers cast it to the subclass for its task.
class InferenceSession {
 public:
  virtual ~InferenceSession() = default;
  // Says how `ingot predict` reads this model's files. The Python package passes it to the program.
  virtual Json read_settings() const { return Json::object(); }
};

class SegmentationSession : public InferenceSession {
 public:
  virtual const segmentation::ReadOptions& read_options() const = 0;
  Json read_settings() const final;
  // Returns the channel counts that a scan may have, the usual one first.
  std::vector<int> channel_counts() const;
  virtual int highest_label() const = 0;
  virtual LabelMap segment(Volume scan, const ProgressCallback& on_progress) = 0;
};

// A scan that stays on the device between clicks.
class Interaction {
 public:
  virtual ~Interaction() = default;
  // Returns the mask for these clicks, which must include all earlier ones.
  virtual LabelMap refine(std::span<const Click> clicks) = 0;
};

class ClickSession : public SegmentationSession {
 public:
  // The interaction must not outlive this session.
  virtual std::unique_ptr<Interaction> interact(Volume scan) = 0;
};

// The ellipse at one standard deviation of a landmark's heat map.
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
  Square square;  // the last crop that the network saw
  Landmarks landmarks;
  float confidence = 0;  // from 0 to 1
};

struct FaceQuery {
  PictureView photo;
  std::optional<Square> detected;  // the square around a face detector's box
  std::string name = {};           // for messages
};

// Both methods give a result for each query, and run the crops of several queries in batches.
class LandmarkSession : public InferenceSession {
 public:
  virtual int landmark_count() const = 0;
  // Without a box, finds every face in the photograph, from left to right.
  virtual std::vector<std::vector<FoundFace>> find_faces(std::span<const FaceQuery> queries,
                                                         const ProgressCallback& on_progress) = 0;
  // Faster than find_faces, because it computes no confidence for a given box. Without a box, it
  // refuses unless the photograph has exactly one face. Either all queries have a box, or none.
  virtual std::vector<Landmarks> find(std::span<const FaceQuery> queries,
                                      const ProgressCallback& on_progress) = 0;
};

struct FrameQuery {
  PictureView frame;
  Camera camera;          // has passed check_camera_fits
  std::string name = {};  // for messages
};

class DetectionSession : public InferenceSession {
 public:
  // No real frame has this many objects. The limit bounds the time that a threshold near 0 takes.
  static constexpr size_t kMaxObjects = 2048;

  virtual const std::string& class_name(int class_id) const = 0;
  // Whether the model was trained on tilted cameras. If so, a camera without a ground plane cannot
  // be assumed to be level.
  virtual bool needs_ground() const = 0;
  // Returns each frame's objects by descending score. It drops any beyond `max_objects`, with a
  // warning.
  virtual std::vector<std::vector<RoadObject>> detect(std::span<const FrameQuery> queries,
                                                      size_t max_objects,
                                                      const ProgressCallback& on_progress) = 0;
  std::vector<RoadObject> detect_one(const FrameQuery& query, size_t max_objects = kMaxObjects) {
    return detect({&query, 1}, max_objects, {}).front();
  }
};

class ColouringSession : public InferenceSession {
 public:
  // Returns the side of the square output, in pixels.
  virtual int size() const = 0;
  Json read_settings() const final { return {{"over_white", true}}; }
  virtual Picture colour(Picture line, Picture reference, const ProgressCallback& on_progress) = 0;
};

// The part of a family that libingot.so links: it needs no training code and no file readers.
struct PredictorSpec {
  std::vector<std::string> names;  // the values of the setting `family` that select it
  Schema (*schema)(const Settings&);
  std::function<std::unique_ptr<InferenceSession>(const ModelFile&, const Settings&, Runtime&)>
      open;
  bool ensembles =
      false;  // it can average folds and models, and its runs keep their validation masks
};

template <class Session>
std::unique_ptr<InferenceSession> make_session(const ModelFile& model, const Settings& settings,
                                               Runtime& runtime) {
  return std::make_unique<Session>(model, settings, runtime);
}

// Returns the registry of predictors, which starts with the families of families.h.
std::vector<const PredictorSpec*>& predictors();
// Refuses a name that no family has.
const PredictorSpec& predictor_named(const std::string& family);

// Returns the model's training settings after `change` has been applied. Refuses a change to any
// key that only affects training.
Settings inference_settings(const ModelFile& model,
                            const std::function<Settings(const Settings&)>& change);

// `settings` come from inference_settings. The runtime must outlive the session.
inline std::unique_ptr<InferenceSession> open_session(const ModelFile& model,
                                                      const Settings& settings, Runtime& runtime) {
  return predictor_named(settings["family"].text()).open(model, settings, runtime);
}

// The name that messages use for a scan that has no file.
constexpr const char* kScanInMemory = "the volume";

}  // namespace ingot
