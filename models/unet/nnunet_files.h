// nnU-Net's own plans and post-processing files, and its flags.
#pragma once

#include "models/family.h"
#include "models/unet/plan.h"

namespace ingot::unet {

// Refuses a configuration that Ingot would not compute as nnU-Net does.
Plan plan_in(const Json& plans, const std::string& configuration);
Plan read_nnunet_plan(const fs::path& file, const std::string& configuration);

// Nothing unless the tree is that of a plans file or of postprocessing.json.
std::optional<Configuration> from_nnunet(const Json& tree, const fs::path& source);

std::vector<UpstreamFlag> nnunet_flags();
FlagEffects effects_of(const GivenFlags& flags);

}  // namespace ingot::unet
