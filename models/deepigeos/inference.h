// Predicting and scoring with a trained P-Net or R-Net.
#pragma once

#include "models/family.h"

namespace ingot::deepigeos {

std::vector<std::string> input_problems(const ModelFile* model, const Settings& settings,
                                        const PredictionRequest& request);
std::vector<PredictionJob> prediction_jobs(const ModelFile& model, const Settings& settings,
                                           PredictionRequest request, Runtime& runtime);

void check_scored_cases(const ModelFile& model, const Settings& settings,
                        const EvaluationRequest& request);
// On each source's own grid. An R-Net gets simulated clicks, and is also scored without any.
Evaluation evaluate_model(const ModelFile& model, const Settings& settings, const fs::path& folder,
                          Subset split, Runtime& runtime);

}  // namespace ingot::deepigeos
