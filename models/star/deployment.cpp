#include "models/star/deployment.h"

#include "models/star/crop.h"
#include "models/star/face_finder.h"

namespace ingot::star {
namespace {

class DeployedStar final : public FaceDeployment {
 public:
  DeployedStar(const ModelFile& model, const Settings& settings, Runtime& runtime)
      : refinements_(refinements_of(settings)),
        predictor_(model, batch_for_one_face(runtime), runtime),
        finder_(predictor_, settings) {}

  int landmark_count() const override { return predictor_.description().scheme.count; }

  std::vector<FoundFace> find_faces(const Picture& photo, const std::optional<Square>& detected,
                                    const ProgressCallback& on_progress) override {
    if (!detected) return finder_.find_all(photo, on_progress);
    return {finder_.find_at(photo, starts_at(*detected, photo), on_progress)};
  }

  Landmarks find(const Picture& photo, const std::optional<Square>& detected,
                 const ProgressCallback& on_progress) override {
    if (detected)
      return predictor_.find(photo, starts_at(*detected, photo), refinements_, on_progress)
          .landmarks;
    const std::vector<FoundFace> faces = finder_.find_all(photo, on_progress);
    if (faces.size() != 1) {
      refuse("the photograph has {} faces. Give a box, or call ingot_find_faces", faces.size());
    }
    return faces[0].landmarks;
  }

 private:
  static Starts starts_at(const Square& detected, const Picture& photo) {
    if (lies_outside(detected, photo)) {
      refuse("the box lies outside the photograph of {}x{}. Give it in this photograph's pixels",
             photo.width, photo.height);
    }
    return Starts::around_box(detected);
  }

  std::optional<int> refinements_;
  Predictor predictor_;
  FaceFinder finder_;
};

}  // namespace

std::unique_ptr<InferenceSession> deploy(const ModelFile& model, const Settings& settings,
                                         Runtime& runtime) {
  return std::make_unique<DeployedStar>(model, settings, runtime);
}

}  // namespace ingot::star
