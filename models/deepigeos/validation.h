// Scores the held-out cases. Rank r holds cases r, r + ranks, and so on.
#pragma once

#include "models/deepigeos/trainer.h"

namespace ingot::deepigeos {

struct HeldOutCase {
  std::string name;
  segmentation::Case grids;
  NetworkGrid grid;
};

struct Validation {
  std::vector<HeldOutCase> cases;  // of all ranks

  // The figures are added up in the order of the cases, so they do not depend on the number of
  // ranks. With a folder, the first rank writes every case's masks there.
  Json run(const Trainer& trainer, const ProcessGroup& group, const fs::path& mask_folder) const;
};

}  // namespace ingot::deepigeos
