#include "models/star/deployment.h"

#include "models/star/crop.h"
#include "models/star/predictor.h"

namespace ingot::star {
namespace {

class DeployedStar final : public FaceDeployment {
 public:
  DeployedStar(const Model& model, const Settings& settings, Runtime& runtime)
      : refinements_(refinements_of(settings)),
        predictor_(model, batch_for_one_face(runtime), runtime) {}

  int landmark_count() const override { return predictor_.description().scheme.count; }
  Landmarks find(const Picture& photo, const std::optional<Square>& detected,
                 const Monitor& monitor) override {
    if (detected && lies_outside(*detected, photo)) {
      refuse("the box lies outside the photograph of {}x{}. Give it in this photograph's pixels",
             photo.width, photo.height);
    }
    const Starts starts = detected ? Starts::around_box(*detected) : Starts::in_whole(photo);
    return predictor_.find(photo, starts, refinements_, monitor).landmarks;
  }

 private:
  std::optional<int> refinements_;
  Predictor predictor_;
};

}  // namespace

std::unique_ptr<Deployment> deploy(const Model& model, const Settings& settings, Runtime& runtime) {
  return std::make_unique<DeployedStar>(model, settings, runtime);
}

}  // namespace ingot::star
