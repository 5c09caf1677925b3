// The clicks that a prediction's request names, for each of its scans.
#pragma once

#include "models/deepigeos/grid.h"
#include "models/family.h"
#include "models/segmentation/cases.h"

namespace ingot::deepigeos {

// Refuses, before any scan is read, clicks that cannot be told to belong to one of these scans.
void check_click_files(const ClickFiles& files, const std::vector<std::string>& scans);

// As Predictor::segment takes them.
std::vector<uint8_t> user_clicks(const ClickFiles& files, const std::string& name,
                                 const segmentation::Case& scan, const NetworkGrid& grid);

}  // namespace ingot::deepigeos
