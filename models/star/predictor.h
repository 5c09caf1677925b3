// From pictures in memory to landmarks.
#pragma once

#include "engine/program.h"
#include "models/deployment.h"
#include "models/star/description.h"

namespace ingot::star {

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

// The setting prediction.refinements. Nothing if it depends on the starts.
std::optional<int> refinements_of(const Settings& settings);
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

}  // namespace ingot::star
