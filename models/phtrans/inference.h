#pragma once

#include "models/family.h"

namespace ingot::phtrans {

std::vector<std::string> input_problems(const Settings& settings, const PredictionRequest& request);
std::vector<PredictionJob> prediction_jobs(const ModelFile& model, const Settings& settings,
                                           const PredictionRequest& request, Runtime& runtime);

void check_scored_cases(const ModelFile& model, const Settings& settings,
                        const EvaluationRequest& request);
// A fine model with no coarse one is given the box around each case's labels, as in training.
Evaluation evaluate_model(const ModelFile& model, const Settings& settings, const fs::path& data,
                          Subset split, Runtime& runtime);

}  // namespace ingot::phtrans
