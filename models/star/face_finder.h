// Every face in a photograph that comes with no boxes.
#pragma once

#include "models/star/face_detector.h"
#include "models/star/predictor.h"

namespace ingot::star {

class FaceFinder {
 public:
  FaceFinder(const Predictor& predictor, const Settings& settings);

  // From left to right, each with its confidence.
  std::vector<FoundFace> find_all(const Picture& photo, const ProgressCallback& on_progress = {});
  // Where the user says that one is. It is given whatever its confidence.
  FoundFace find_at(const Picture& photo, const Starts& starts,
                    const ProgressCallback& on_progress = {}) const;

 private:
  bool passes_for_a_crop(const Picture& photo) const;

  const Predictor& predictor_;
  std::optional<int> refinements_;
  bool detects_;  // otherwise each photograph is a crop of one face
  float min_confidence_;
  std::optional<FaceDetector> detector_;  // made when first needed
};

}  // namespace ingot::star
