// Trained PHTrans networks, from a scan in memory to its mask. The scan stays on the host, so the
// device's memory does not grow with it.
#pragma once

#include "engine/parameters.h"
#include "engine/program.h"
#include "models/inference_session.h"
#include "models/model_file.h"
#include "models/phtrans/crops.h"
#include "models/phtrans/description.h"

namespace ingot::phtrans {

// Returns, for each output, the fraction of the largest component above which others are kept. It
// never drops what the training labels had.
std::vector<double> component_shares(const Description& description, const Config& config);
// The same, for the coarse mask that only gives the fine stage's box.
std::vector<double> locating_shares(const Description& coarse, const Config& config);

// One network, without dropout.
class Labeller {
 public:
  // `store` is allocated here, unless it already is.
  Labeller(const Description& description, ParameterStore& store, Runtime& runtime);

  // `image` has the network's size, and its logits are resized to `size`.
  std::vector<uint8_t> label(const HostTensor& image, const Index3& size) const;

 private:
  Variable image_, slab_, labels_;
  std::vector<Program> programs_;  // the network, and then one slab's labels
};

class Predictor {
 public:
  Predictor(const ModelFile& model, const Config& config, Runtime& runtime);

  const Description& description() const { return own_.description; }

  const segmentation::ReadOptions& rules() const { return rules_; }
  bool locates() const { return coarse_.has_value(); }
  // Where the coarse network finds the organs, with the margin, or else the whole scan. Its
  // warnings call the scan `name`.
  Box region_of(const std::string& name, const Volume& image) const;
  // The label value of each voxel, from the part of the scan in `box`.
  std::vector<uint16_t> segment(const Volume& image, const Box& box) const;

 private:
  struct Loaded {
    Loaded(const ModelFile& model, Runtime& runtime);
    std::vector<uint8_t> label(const Volume& image, const Box& box, const Index3& size) const;

    Description description;
    ParameterStore store;
    Labeller labeller;
  };

  Config config_;
  Loaded own_;
  segmentation::ReadOptions rules_;
  std::optional<Loaded> coarse_;
};

void warn_if_uncropped(const Predictor& predictor, const ModelFile& model);

const PredictorSpec& predictor_spec();

}  // namespace ingot::phtrans
