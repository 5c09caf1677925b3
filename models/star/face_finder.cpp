#include "models/star/predictor.h"

namespace ingot::star {
namespace {

// A photograph counts as a crop of a face that spans at least this fraction of its longer side.
constexpr float kMinShareOfCrop = 0.3F;

bool same_face(const Square& a, const Square& b) {
  return std::hypot(a.centre.x - b.centre.x, a.centre.y - b.centre.y) <
         0.3F * std::max(a.side, b.side);
}

class Session final : public LandmarkSession {
 public:
  Session(const ModelFile& model, const Config& config, Runtime& runtime)
      : refinements_(config.refinements),
        predictor_(model, batch_for_one_face(runtime), runtime),
        finder_(predictor_, config) {}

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

FaceFinder::FaceFinder(const Predictor& predictor, const Config& config)
    : predictor_(predictor),
      refinements_(config.refinements),
      detects_(config.detects),
      min_confidence_(config.min_confidence) {}

FoundFace FaceFinder::find_at(const Picture& photo, const Starts& starts,
                              const ProgressCallback& on_progress) const {
  FoundFace face = predictor_.find(photo, starts, refinements_, on_progress);
  face.confidence = predictor_.confidence(photo, face);
  return face;
}

// Custom landmarks may not be on human faces at all. With those, a nearly square photograph in
// which the detector finds nothing is treated as a crop.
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

  // The detector misses profiles, tight crops and drawings, so also try the whole photograph and
  // let the network's confidence decide.
  const float min_side = kMinShareOfCrop * float(std::max(photo.width, photo.height));
  if (std::ranges::none_of(boxes, [&](const Square& box) { return box.side >= min_side; })) {
    if (on_progress) on_progress(double(boxes.size() + 1) / double(boxes.size() + 2));
    const FoundFace whole = find_at(photo, Starts::in_whole(photo));
    const auto is_duplicate = [&](const FoundFace& face) {
      return same_face(face.square, whole.square);
    };
    if (whole.confidence >= min_confidence_ && whole.square.side >= min_side &&
        std::ranges::none_of(faces, is_duplicate))
      faces.push_back(whole);
  }
  std::ranges::stable_sort(faces, {}, [](const FoundFace& face) { return face.square.centre.x; });
  return faces;
}

const PredictorSpec& predictor_spec() {
  static const PredictorSpec spec{{"star"}, schema_of<Config>, make_session<Session>};
  return spec;
}

}  // namespace ingot::star
