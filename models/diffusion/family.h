// The functions that family.cpp puts in this family's table. See Family for what each does.
#pragma once

#include "models/diffusion/dataset.h"
#include "models/diffusion/sampler.h"
#include "models/family.h"

namespace ingot::diffusion {

RunPlan plan_run(const TrainingConfig& config, const RunContext& context);
RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape, const Runtime& runtime);
Prediction predict(const ModelFile& model, const Config& config, const PredictionRequest& request,
                   Runtime& runtime);
std::vector<std::string> check_inputs(const ModelFile* model, const Config& config,
                                      const PredictionRequest& request);
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime);
// Returns the folder of colour pictures that lies beside an input's line drawings, if any.
std::vector<fs::path> reference_folders(const fs::path& input);

// Colours the cases a batch at a time, and calls `visit` on each result in order.
void sample_cases(DiffusionSampler& sampler, std::span<const ImagePair> cases,
                  const std::function<void(const ImagePair&, const ColourResult&)>& visit);

// Returns the digest of the data's path that a model stores, so that its data.lines is applied only
// to the same data.
std::string path_digest(const fs::path& data);

// Returns the PSNR in decibels, over all channels. Equal pictures score 100.
double psnr(const Picture& a, const Picture& b);
// Returns the SSIM of Wang et al., with an 11-pixel Gaussian window, averaged over the channels and
// over the windows that lie wholly inside the picture. It is NaN if none does.
double ssim(const Picture& a, const Picture& b);

Upstream upstream_spec();

}  // namespace ingot::diffusion
