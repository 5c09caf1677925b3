// `ingot predict`: line drawings and their references in, coloured pictures out.
#pragma once

#include "models/family.h"

namespace ingot::diffusion {

// Every drawing that has no reference, and every file that cannot be decoded.
std::vector<std::string> colouring_problems(const Settings& settings,
                                            const PredictionRequest& request);

// Those beside an input, if there are any.
std::vector<fs::path> reference_folders(const fs::path& input);

std::vector<PredictionJob> colouring_jobs(const ModelFile& model, const Settings& settings,
                                          const PredictionRequest& request, Runtime& runtime);

}  // namespace ingot::diffusion
