#include "models/star/face_finder.h"

namespace ingot::star {
namespace {

// Of a photograph's longer side, for it to count as a crop of the face.
constexpr float kMinShareOfCrop = 0.3F;

bool same_face(const Square& a, const Square& b) {
  return std::hypot(a.centre.x - b.centre.x, a.centre.y - b.centre.y) <
         0.3F * std::max(a.side, b.side);
}

}  // namespace

FaceFinder::FaceFinder(const Predictor& predictor, const Settings& settings)
    : predictor_(predictor),
      refinements_(refinements_of(settings)),
      detects_(settings.flag("prediction.detect")),
      min_confidence_(float(settings.number("prediction.least_confidence", 0, 1))) {}

FoundFace FaceFinder::find_at(const Picture& photo, const Starts& starts,
                              const ProgressCallback& on_progress) const {
  FoundFace face = predictor_.find(photo, starts, refinements_, on_progress);
  face.confidence = predictor_.confidence(photo, face);
  return face;
}

// Points of the user's own may not be on human faces at all, and then the detector has no say.
bool FaceFinder::passes_for_a_crop(const Picture& photo) const {
  const auto [shorter, longer] = std::minmax({photo.width, photo.height});
  return predictor_.description().scheme.name == "custom" && 4.0 * longer <= 5.0 * shorter;
}

std::vector<FoundFace> FaceFinder::find_all(const Picture& photo,
                                            const ProgressCallback& on_progress) {
  if (!detects_) return {find_at(photo, Starts::in_whole(photo), on_progress)};
  if (!detector_) detector_.emplace();
  const std::vector<Square> boxes = detector_->detect(photo);
  if (boxes.empty() && passes_for_a_crop(photo))
    return {find_at(photo, Starts::in_whole(photo), on_progress)};
  std::vector<FoundFace> faces;
  for (const Square& box : boxes) {
    if (on_progress) on_progress(double(faces.size() + 1) / double(boxes.size() + 2));
    faces.push_back(find_at(photo, Starts::around_box(box)));
  }

  // The detector misses profiles, tight crops and drawings. There the network alone must tell.
  const float min_side = kMinShareOfCrop * float(std::max(photo.width, photo.height));
  if (std::ranges::none_of(boxes, [&](const Square& box) { return box.side >= min_side; })) {
    if (on_progress) on_progress(double(boxes.size() + 1) / double(boxes.size() + 2));
    const FoundFace whole = find_at(photo, Starts::in_whole(photo));
    const auto is_it = [&](const FoundFace& face) { return same_face(face.square, whole.square); };
    if (whole.confidence >= min_confidence_ && whole.square.side >= min_side &&
        std::ranges::none_of(faces, is_it))
      faces.push_back(whole);
  }
  std::ranges::stable_sort(faces, {}, [](const FoundFace& face) { return face.square.centre.x; });
  return faces;
}

}  // namespace ingot::star
