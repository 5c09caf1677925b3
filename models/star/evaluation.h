#pragma once

#include "models/family.h"

namespace ingot::star {

void check_scored_faces(const Model& model, const Settings& settings,
                        const EvaluationRequest& request);

// As upstream's evaluator: one pass on each face's own square, scored in the photograph's pixels.
Evaluation evaluate_faces(const Model& model, const Settings& settings, const fs::path& data,
                          Split split, Runtime& runtime);

}  // namespace ingot::star
