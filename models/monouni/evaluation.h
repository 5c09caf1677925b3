#pragma once

#include "models/family.h"

namespace ingot::monouni {

void check_scored_frames(const ModelFile& model, const Settings& settings,
                         const EvaluationRequest& request);

// With an `out`, it also writes each frame's detections there, as upstream does.
Evaluation evaluate_frames(const ModelFile& model, const Settings& settings,
                           const EvaluationRequest& request, Runtime& runtime);

}  // namespace ingot::monouni
