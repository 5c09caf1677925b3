// Predicting and scoring files with a U-Net, or with the folds of one.
#pragma once

#include "models/family.h"

namespace ingot::unet {

std::vector<std::string> input_problems(const ModelFile* model, const Settings& settings,
                                        const PredictionRequest& request);
std::vector<PredictionJob> prediction_jobs(const ModelFile& model, const Settings& settings,
                                           const PredictionRequest& request, Runtime& runtime);

void check_scored_cases(const ModelFile& model, const Settings& settings,
                        const EvaluationRequest& request);
// On the held-out cases, each is scored by the fold that held it out.
Evaluation evaluate_model(const ModelFile& model, const Settings& settings,
                          const EvaluationRequest& request, Runtime& runtime);

}  // namespace ingot::unet
