// A whole pipeline, checked before any of it runs.
#pragma once

#include "launcher/pipeline/step.h"

namespace ingot {

struct PlannedStep {
  enum class State : uint8_t { fresh, begun, done };

  Step step;
  State state = State::fresh;
  std::vector<std::string> uses = {};     // the earlier tasks whose outputs it reads
  std::optional<Settings> settings = {};  // set for `train`, `check` and `bench`
  Json details = {};                      // the plan that `ingot check` would print
  Json description = {};  // this and the next are those of the model it will train, if known
  Json provenance = {};
  bool changes_model = false;  // it will replace its folder's weights
};

// Plans the tasks, and refuses with every problem that can be found before any of them runs.
std::vector<PlannedStep> plan_pipeline(const fs::path& file, const Arguments& arguments,
                                       const CommandParser& parse);

}  // namespace ingot
