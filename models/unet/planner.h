// nnU-Net's default and residual-encoder planners.
#pragma once

#include "models/unet/fingerprint.h"
#include "models/unet/plan.h"

namespace ingot::unet {

// nnU-Net's empirical proxy for PyTorch's memory use: the size of the network's feature maps. Using
// it keeps the plans the same as theirs.
int64_t feature_map_size(const Plan& plan, int labels);

// Returns `plan` with the stages for its patch and spacing. Warns if the patch must be enlarged.
Plan with_stages(Plan plan, const PlanRequest& request);

// Returns the configurations that nnU-Net plans for these cases. `labels` counts the entries of
// dataset.json's "labels".
std::vector<PlannedConfiguration> configurations_for(std::span<const CaseFingerprint> cases,
                                                     int labels, const PlanRequest& request);

// Refuses a low resolution or a cascade that configurations_for does not list.
Plan make_plan(std::span<const CaseFingerprint> cases,
               const std::vector<std::string>& channel_names, int labels,
               const PlanRequest& request,
               PlannedConfiguration configuration = PlannedConfiguration::fullres);

}  // namespace ingot::unet
