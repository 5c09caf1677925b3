#pragma once

#include "models/family.h"

namespace ingot::star {

std::vector<std::string> photo_problems(const Settings& settings, const PredictionRequest& request);

// For each photograph: its points and ellipses as JSON, a .pts file for each face, and an overlay.
std::vector<PredictionJob> landmark_jobs(const ModelFile& model, const Settings& settings,
                                         const PredictionRequest& request, Runtime& runtime);

}  // namespace ingot::star
