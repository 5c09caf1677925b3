// Segments a scan in memory with a trained U-Net, with its folds, or with an ensemble of several.
#pragma once

#include "models/inference_session.h"
#include "models/segmentation/postprocessing.h"
#include "models/segmentation/scan.h"
#include "models/unet/configuration_predictor.h"
#include "models/unet/mean_probabilities.h"

namespace ingot::unet {

// One configuration of an ensemble.
struct Member {
  Folds folds;
  Config config;
};

// `config` is the first member's. Each other keeps its own settings, but for those that the user
// has changed. Refuses members that differ in their channels, labels or orientation.
std::vector<Member> members_of(const ModelFile& model, const Config& config);

segmentation::ReadOptions read_options(const Config& config, const Description& description);

class Predictor {
 public:
  // As in nnU-Net, each member's folds average their logits, and the members their probabilities.
  Predictor(std::span<const Member> members, Runtime& runtime);

  // Both are the first member's.
  const Description& description() const { return members_[0].description(); }
  const Config& config() const { return config_; }

  // Returns the label value of each voxel, and fills `probabilities` if it is given.
  std::vector<uint16_t> segment(const Volume& image,
                                const ProbabilityPlanes* probabilities = nullptr,
                                const ProgressCallback& on_progress = {}) const;
  // Returns each member's own probabilities.
  std::vector<MeanProbabilities> probabilities_by_member(const Volume& image) const;
  std::vector<uint16_t> postprocessed(std::vector<uint16_t> mask, const Index3& size) const;

 private:
  std::vector<uint16_t> segment_alone(const Volume& image, const ProbabilityPlanes* probabilities,
                                      const ProgressCallback& on_progress) const;
  // `held` is the host memory of all sums.
  void add_member(size_t member, const Volume& image, MeanProbabilities& sums, size_t held,
                  const ProgressCallback& on_progress) const;

  Config config_;
  std::deque<ConfigurationPredictor> members_;
  segmentation::ComponentSteps postprocessing_;
};

const PredictorSpec& predictor_spec();

}  // namespace ingot::unet
