// From photographs in memory to faces and their landmarks.
#pragma once

#include <deque>
#include <memory>

#include "engine/program.h"
#include "io/image/picture.h"
#include "kernels/cpu/thread_pool.h"
#include "models/inference_session.h"
#include "models/star/config.h"

namespace ingot::star {

// Returns the map from a photograph's pixels to those of the crop of `square`.
inline kernels::Affine2 to_crop(const Square& square, int size) {
  const float scale = float(size) / square.side;
  const float middle = float(size - 1) / 2;
  return kernels::Affine2{scale, 0, 0, 0, scale, 0}.taking(square.centre, {middle, middle});
}

// Resamples the square bilinearly with no antialiasing, as training does.
inline Picture crop_of(const PictureView& photo, const Square& square, int size) {
  const kernels::Affine2 to_photo = to_crop(square, size).inverse();
  Picture crop{size, size, std::vector<Colour>(size_t(size) * size)};
  auto pixel = crop.pixels.begin();
  for (int y = 0; y < size; ++y) {
    for (int x = 0; x < size; ++x) {
      kernels::sample_pixel(pixel++->data(), photo.data, photo.width, photo.height, photo.strides,
                            to_photo({float(x), float(y)}));
    }
  }
  return crop;
}

inline bool lies_outside(const Square& square, const PictureView& photo) {
  const Point2 nearest{std::clamp<float>(square.centre.x, 0, photo.width - 1),
                       std::clamp<float>(square.centre.y, 0, photo.height - 1)};
  return std::hypot(nearest.x - square.centre.x, nearest.y - square.centre.y) > square.side / 4;
}

inline Points transformed(Points points, const kernels::Affine2& map) {
  for (Point2& point : points) point = map(point);
  return points;
}

// Each refinement enlarges the square by this factor. The network cannot place a landmark outside
// the crop, so the square would otherwise shrink in every round.
constexpr float kRegrowth = 1.05F;
constexpr int kUsualRefinements = 3;
// The sides of the squares that a search starts from, as multiples of what was given.
using StartScales = std::array<float, 3>;
constexpr StartScales kScalesOfPhotograph{1, 0.75F, 0.55F};
constexpr StartScales kScalesOfBox{1, 0.8F, 1.2F};

// Runs the network on crops. The caller owns the weights.
class CropNetwork {
 public:
  // Allocates `store` if it has no memory yet. With `load_weights`, which must leave the final
  // weights in the store, the batch norms are folded into the convolutions.
  CropNetwork(const Description& description, ParameterStore& store, int batch, Runtime& runtime,
              const std::function<void()>& load_weights = {});

  size_t batch() const { return crops_.type().samples(); }
  // Returns the landmarks in each crop's own pixels.
  std::vector<Landmarks> locate(std::span<const Picture* const> crops) const;

 private:
  Graph graph_of(const Description& description, ParameterStore& store, const Runtime& runtime,
                 const std::function<void()>& load_weights);

  Variable crops_, moments_;
  Program program_;
};

// The candidate squares from which the search for one face begins.
struct Starts {
  std::vector<Square> squares;  // the likeliest comes first
  bool as_in_training = false;  // there is one square, already framed as in training

  static Starts in_whole(const PictureView& photo);
  static Starts around_box(const Square& detected);
  // For a few rough points, such as the eyes, the nose and the mouth.
  static Starts around_few(const Points& points);
};

// One face to look for.
struct Search {
  PictureView photo;
  Starts starts;
};

// Returns the batch size for a single search. A GPU runs all of a face's starting squares at
// once.
int batch_for_one_face(const Runtime& runtime);

class Predictor {
 public:
  Predictor(const ModelFile& model, int batch, Runtime& runtime);
  // For many searches at once. It shares the weights of `single`, which must outlive it and which
  // runs the crops that would leave most of a batch empty. `threads` cut out the crops.
  Predictor(const Predictor& single, int batch, int threads, Runtime& runtime);

  const Description& description() const { return description_; }
  const CropNetwork& network() const { return network_; }
  cpu::ThreadPool& pool() const { return *pool_; }

  // Runs the network on each starting square, and then `refinements` times on a square that frames
  // the previous result as in training. Returns each search's least uncertain result, in its
  // photograph's pixels.
  std::vector<FoundFace> find(std::span<const Search> searches, std::optional<int> refinements,
                              const ProgressCallback& on_progress = {}) const;

  // Scores each face from 0 to 1 for how well its landmarks stay in place when the crop is shifted.
  // On a real face they do. Elsewhere the network predicts its mean face at the centre of any crop.
  void add_confidences(std::span<const Search> searches, std::span<FoundFace> faces,
                       const ProgressCallback& on_progress = {}) const;

 private:
  struct Candidate {
    const Search* search;
    FoundFace* face;
  };

  // Sets each face's landmarks from the crop of its square.
  void locate_in_squares(std::span<const Candidate> candidates,
                         const ProgressCallback& on_progress) const;

  Description description_;
  std::shared_ptr<ParameterStore> store_;
  CropNetwork network_;
  const CropNetwork* remainder_network_ = &network_;
  std::unique_ptr<cpu::ThreadPool> pool_;
};

// Maps landmarks from a crop's pixels to its photograph's.
Landmarks in_photograph(Landmarks landmarks, const Square& square, int size);

// dlib's frontal face detector, whose weights are compiled in.
class FaceDetector {
 public:
  FaceDetector();
  ~FaceDetector();

  // Returns a square around each face, the likeliest first.
  std::vector<Square> detect(const PictureView& photo);

 private:
  struct Scanner;
  std::unique_ptr<Scanner> scanner_;
};

// Combines the face detector with the landmark network.
class FaceFinder {
 public:
  FaceFinder(const Predictor& predictor, const Config& config);

  // Returns each photograph's faces from left to right, with their confidences.
  std::vector<std::vector<FoundFace>> find_all(std::span<const PictureView> photos,
                                               const ProgressCallback& on_progress = {});
  // Returns the face at each position that the user gave, however low its confidence.
  std::vector<FoundFace> find_at(std::span<const Search> searches,
                                 const ProgressCallback& on_progress = {}) const;

 private:
  std::vector<std::vector<Square>> detect(std::span<const PictureView> photos,
                                          const ProgressCallback& on_progress);
  bool passes_for_a_crop(const PictureView& photo) const;

  const Predictor& predictor_;
  std::optional<int> refinements_;
  bool detects_;  // otherwise each photograph is a crop of one face
  float min_confidence_;
  std::deque<FaceDetector> detectors_;  // one for each thread, made when first needed
};

const PredictorSpec& predictor_spec();

}  // namespace ingot::star
