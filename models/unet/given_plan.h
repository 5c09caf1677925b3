// A plan that is not made from the data: nnU-Net's own, or that of a model to start from.
#pragma once

#include "models/model.h"
#include "models/segmentation/dataset.h"
#include "models/unet/planner.h"

namespace ingot::unet {

struct GivenPlan {
  Plan plan;
  fs::path source;
  bool is_for_other_data = false;
  std::string orientation = {};  // that the reader of nnU-Net's plans turns scans to, if any

  void check_channels(const segmentation::Dataset& dataset) const;
  // With what the user has fixed. One for other data takes from `own` the normalisation of any
  // channel that is of another kind.
  Plan in_place_of(const Plan& own, const PlanRequest& request) const;
};

// From `plan.file`, or else `pretrained`. A resumed run has it in its checkpoint.
std::optional<GivenPlan> given_plan(const Settings& settings,
                                    const std::optional<ModelFile>& pretrained,
                                    const ModelFile* checkpoint);

}  // namespace ingot::unet
