// The checkpoints that upstream's tasks write, under their names: NAME.model and NAME.optim.
#pragma once

#include "engine/optimizer.h"
#include "models/model.h"

namespace ingot::diffusion {

class UpstreamFiles {
 public:
  // With an empty folder it writes nothing.
  UpstreamFiles(const Settings& settings, fs::path folder);

  // The names that are due after this many epochs.
  std::vector<std::string> due(std::optional<int64_t> whole_epochs, bool at_end) const;
  void write(const std::string& name, ModelFile model, const Optimizer& optimizer) const;

 private:
  Json settings_;
  fs::path folder_;
  int64_t every_;
};

// Takes the moments from the file beside the model's, if there is one, and goes on from `step`.
void continue_optimizer(Optimizer& optimizer, const fs::path& model, int64_t step);

}  // namespace ingot::diffusion
