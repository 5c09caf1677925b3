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

// Returns, for each output, the fraction of its largest component above which other components are
// kept. It is low enough to keep the kinds of component that the training labels had.
std::vector<double> component_shares(const Description& description, const Config& config);
// Returns those fractions for a coarse mask that only locates the fine stage's crop.
std::vector<double> locating_shares(const Description& coarse, const Config& config);

// Runs one network without dropout, and takes the arg-max of its resized logits.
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

  const segmentation::ReadOptions& options() const { return options_; }
  bool locates() const { return coarse_.has_value(); }
  // Returns the box around the organs that the coarse network finds, with the margin, or else the
  // whole scan. Warnings call the scan `name`.
  Box region_of(const std::string& name, const Volume& image) const;
  // Returns the label value of each voxel. Only the part of the scan in `box` is segmented.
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
  segmentation::ReadOptions options_;
  std::optional<Loaded> coarse_;
};

void warn_if_uncropped(const Predictor& predictor, const ModelFile& model);

const PredictorSpec& predictor_spec();

}  // namespace ingot::phtrans
