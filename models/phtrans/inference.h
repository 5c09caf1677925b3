#pragma once

#include "models/family.h"

namespace ingot::phtrans {

std::vector<PredictionJob> prediction_jobs(const Model& model, const Settings& settings,
                                           const PredictionRequest& request, Runtime& runtime);
// A fine model with no coarse one is given the box around each case's labels, as in training.
Evaluation evaluate_model(const Model& model, const Settings& settings, const fs::path& data,
                          Split split, Runtime& runtime);

}  // namespace ingot::phtrans
