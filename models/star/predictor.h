// From pictures in memory to landmarks.
#pragma once

#include "engine/program.h"
#include "io/picture.h"
#include "models/model.h"
#include "models/star/description.h"

namespace ingot::star {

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

// The network on crops, with weights that another owns.
class CropNetwork {
 public:
  // It allocates a store that has no memory yet.
  CropNetwork(const Description& description, ParameterStore& store, int batch, Runtime& runtime);

  // In the crops' own pixels.
  std::vector<Landmarks> locate(std::span<const Picture* const> crops) const;

 private:
  Graph graph_of(const Description& description, ParameterStore& store, const Runtime& runtime);

  Variable crops_, moments_;
  Program program_;
};

struct FoundFace {
  Square square;  // the last that the network saw
  Landmarks landmarks;
};

class Predictor {
 public:
  Predictor(const Model& model, int batch, Runtime& runtime);

  const Description& description() const { return description_; }
  const CropNetwork& network() const { return network_; }

  // Starts from each square, and then frames what it found as in training, `refinements` times. It
  // gives the result that it is surest of, in the photograph's pixels.
  FoundFace find(const Picture& photo, std::span<const Square> starts, int refinements) const;

 private:
  FoundFace look_at(const Picture& photo, const Square& square) const;

  Description description_;
  ParameterStore store_;
  CropNetwork network_;
};

// From a crop's pixels to its photograph's.
Landmarks in_photograph(Landmarks landmarks, const Square& square, int size);

}  // namespace ingot::star
