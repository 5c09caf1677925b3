// From photographs in memory to faces and their landmarks.
#pragma once

#include <memory>

#include "engine/program.h"
#include "io/annotations/faces/annotations.h"
#include "io/image/picture.h"
#include "models/inference_session.h"
#include "models/star/config.h"
#include "models/star/network.h"

namespace ingot::star {

// The square of a photograph that the network sees.
inline kernels::Affine2 to_crop(const Square& square, int size) {
  const float scale = float(size) / square.side;
  const float middle = float(size - 1) / 2;
  return kernels::Affine2{scale, 0, 0, 0, scale, 0}.taking(square.centre, {middle, middle});
}

// One bilinear pass with no smoothing, as in training.
inline Picture crop_of(const Picture& photo, const Square& square, int size) {
  const kernels::Affine2 to_photo = to_crop(square, size).inverse();
  Picture crop{size, size, std::vector<Colour>(size_t(size) * size)};
  auto pixel = crop.pixels.begin();
  for (int y = 0; y < size; ++y) {
    for (int x = 0; x < size; ++x) {
      kernels::sample_pixel(pixel++->data(), reinterpret_cast<const uint8_t*>(photo.pixels.data()),
                            photo.width, photo.height, to_photo({float(x), float(y)}));
    }
  }
  return crop;
}

inline bool lies_outside(const Square& square, const Picture& photo) {
  const Point2 nearest{std::clamp<float>(square.centre.x, 0, photo.width - 1),
                       std::clamp<float>(square.centre.y, 0, photo.height - 1)};
  return std::hypot(nearest.x - square.centre.x, nearest.y - square.centre.y) > square.side / 4;
}

inline Points moved(Points points, const kernels::Affine2& map) {
  for (Point2& point : points) point = map(point);
  return points;
}

// A landmark cannot be found outside the crop, so without this each round would shrink the square.
constexpr float kRegrowth = 1.05F;
constexpr int kUsualRefinements = 3;
// The sides of the squares that a search starts from, as multiples of what was given.
using StartScales = std::array<float, 3>;
constexpr StartScales kScalesOfPhotograph{1, 0.75F, 0.55F};
constexpr StartScales kScalesOfBox{1, 0.8F, 1.2F};

// The network on crops, with weights that another owns.
class CropNetwork {
 public:
  // It allocates a store that has no memory yet. A trained model's weights are loaded into it, and
  // their batch norms are folded.
  CropNetwork(const Description& description, ParameterStore& store, int batch, Runtime& runtime,
              const ModelFile* trained = nullptr);

  // In the crops' own pixels.
  std::vector<Landmarks> locate(std::span<const Picture* const> crops) const;

 private:
  Graph graph_of(const Description& description, ParameterStore& store, const Runtime& runtime,
                 const ModelFile* trained);

  Variable crops_, moments_;
  Program program_;
};

// Where the search for a face begins.
struct Starts {
  std::vector<Square> squares;  // the plainest reading comes first
  bool as_in_training = false;  // and is then the only one

  static Starts in_whole(const Picture& photo);
  static Starts around_box(const Square& detected);
  // Such as the eyes, the nose and the mouth.
  static Starts around_few(const Points& points);
};

// For `Predictor::find`: a GPU takes all of a face's starts at once.
int batch_for_one_face(const Runtime& runtime);

class Predictor {
 public:
  Predictor(const ModelFile& model, int batch, Runtime& runtime);

  const Description& description() const { return description_; }
  const CropNetwork& network() const { return network_; }

  // Starts from each square, and then frames what it found as in training, `refinements` times. It
  // gives the result that it is surest of, in the photograph's pixels.
  FoundFace find(const Picture& photo, const Starts& starts, std::optional<int> refinements,
                 const ProgressCallback& on_progress = {}) const;

  // From 0 to 1: how well the landmarks stay in place when the crop is moved. A face holds them,
  // and where there is none the network draws its mean face in the middle of any crop.
  float confidence(const Picture& photo, const FoundFace& face) const;

 private:
  void look_again(const Picture& photo, std::span<FoundFace* const> faces) const;

  Description description_;
  ParameterStore store_;
  CropNetwork network_;
};

// From a crop's pixels to its photograph's.
Landmarks in_photograph(Landmarks landmarks, const Square& square, int size);

// dlib's frontal face detector, whose weights are part of its source.
class FaceDetector {
 public:
  FaceDetector();
  ~FaceDetector();

  // The square about each face, from the likeliest down.
  std::vector<Square> detect(const Picture& photo);

 private:
  struct Scanner;
  std::unique_ptr<Scanner> scanner_;
};

// Every face in a photograph that comes with no boxes.
class FaceFinder {
 public:
  FaceFinder(const Predictor& predictor, const Config& config);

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

const PredictorSpec& predictor_spec();

}  // namespace ingot::star
