// A whole pipeline, checked before any of it runs.
#pragma once

#include "launcher/pipeline/step.h"

namespace ingot {

struct PlannedStep {
  enum class State : uint8_t { fresh, begun, done };

  Step step;
  State state = State::fresh;
  std::vector<std::string> uses = {};     // the earlier tasks whose outputs it reads
  std::optional<Settings> settings = {};  // of a task that trains
  Json details = {};                      // what `ingot check` gives for that
  Json description = {};                  // of the model that it will give, if that can be told
  bool changes_model = false;             // it will give other weights than its folder holds
};

// Refuses with every problem that shows before the tasks have made their outputs.
std::vector<PlannedStep> plan_pipeline(const fs::path& file, const Arguments& arguments,
                                       const CommandParser& parse);

}  // namespace ingot
