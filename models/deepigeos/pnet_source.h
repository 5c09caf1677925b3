// The trained P-Net that an R-Net run builds on.
#pragma once

#include "io/config/settings.h"
#include "models/deepigeos/description.h"
#include "models/model.h"

namespace ingot::deepigeos {

struct TrainedPnet {
  ModelFile model;
  Description description;
};

// From the setting `pnet.model`, or else the run beside `run` that has the name `pnet.name`.
TrainedPnet find_pnet(const Settings& settings, const fs::path& run,
                      const PendingModels& pending_models = {});

}  // namespace ingot::deepigeos
