#pragma once

#include "models/family.h"

namespace ingot::star {

void check_scored_faces(const ModelFile& model, const Settings& settings,
                        const EvaluationRequest& request);

// As upstream's evaluator: one pass on each face's own square, scored in the photograph's pixels.
Evaluation evaluate_faces(const ModelFile& model, const Settings& settings, const fs::path& data,
                          Subset split, Runtime& runtime);

}  // namespace ingot::star
