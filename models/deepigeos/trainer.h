// The programs that train and validate on whole volumes.
#pragma once

#include "engine/program.h"
#include "models/deepigeos/description.h"
#include "models/deepigeos/epochs.h"
#include "models/deepigeos/options.h"
#include "models/deepigeos/stored_case.h"

namespace ingot::deepigeos {

class Trainer {
 public:
  struct Cases {
    std::vector<StoredCase> training, validation;
  };

  // All allocation and planning happens here, and none in a step.
  Trainer(Cases cases, const Epochs& epochs, const Description& description,
          const TrainingOptions& options, const OptimizerOptions& update, Runtime& runtime);

  // `learn` takes the case that was last drawn.
  void draw(int index) const;
  void learn(int index) const { programs_[learning_[index]].run(); }
  // With the number of samples that all ranks took.
  void finish_batch(int samples) const;

  // Gives the loss. The next two are of the case that was last validated.
  HostTensor validate(int index) const;
  HostTensor scores() const { return scores_.download(); }
  // The last network's, or P-Net's proposal.
  HostTensor mask(int index, bool proposal) const;

  Cascade cascade;
  Optimizer optimizer;
  const Variable training_scores;  // summed over steps and ranks

 private:
  Graph drawing_graph(const StoredCase& stored);
  Graph learning_graph(const Index3& size);
  Graph finishing_graph(int samples);
  Graph validating_graph(const StoredCase& stored);

  Cases cases_;
  TrainingOptions options_;
  bool accumulates_;
  std::array<float, 3> spacing_{};
  Variable input_, labels_, mask_, proposal_;  // each holds the largest case
  Variable key_, loss_, scores_, batch_scores_;
  std::vector<Program> programs_;
  std::vector<size_t> drawing_, learning_, validating_;  // each case's place in `programs_`
  std::map<int, size_t> finishing_;                      // by the size of the batch
};

}  // namespace ingot::deepigeos
