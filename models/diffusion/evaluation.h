// Colouring a data set's line drawings, each from its own warped picture, and scoring the results.
#pragma once

#include "models/diffusion/dataset.h"
#include "models/diffusion/painter.h"
#include "models/family.h"

namespace ingot::diffusion {

// Calls `visit` for each case, in order.
void paint_cases(Painter& painter, int batch, std::span<const Artwork> cases,
                 const std::function<void(const Artwork&, const Painting&)>& visit);

// What a model keeps of the path of its data, to know when its data.lines applies.
std::string place_digest(const fs::path& data);

void check_scored_pictures(const ModelFile& model, const Settings& settings,
                           const EvaluationRequest& request);
Evaluation evaluate_pictures(const ModelFile& model, const Settings& settings,
                             const EvaluationRequest& request, Runtime& runtime);

}  // namespace ingot::diffusion
