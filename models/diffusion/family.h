// The functions that family.cpp puts in this family's table. See Family for what each does.
#pragma once

#include "models/diffusion/dataset.h"
#include "models/diffusion/sampler.h"
#include "models/family.h"

namespace ingot::diffusion {

RunPlan plan_run(const TrainingConfig& config, const RunContext& context);
RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape, const Runtime& runtime);
std::vector<PredictionJob> predict(const ModelFile& model, const Config& config,
                                   const PredictionRequest& request, Runtime& runtime);
std::vector<std::string> check_inputs(const ModelFile* model, const Config& config,
                                      const PredictionRequest& request);
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime);
// Those beside an input, if there are any.
std::vector<fs::path> reference_folders(const fs::path& input);

// Calls `visit` for each case, in order.
void sample_cases(DiffusionSampler& sampler, int batch, std::span<const ImagePair> cases,
                  const std::function<void(const ImagePair&, const ColourResult&)>& visit);

// What a model keeps of the path of its data, to know when its data.lines applies.
std::string place_digest(const fs::path& data);

// In decibels, over all bytes. Equal pictures score 100.
double psnr(const Picture& a, const Picture& b);
// Wang et al.'s, with a Gaussian window of 11 pixels, averaged over the channels and over the
// windows that lie wholly inside. NaN if none does.
double ssim(const Picture& a, const Picture& b);
// By a Gaussian, with the border mirrored.
Picture blurred(const Picture& picture, double stddev);

bool is_upstream_pipeline(const Json& tree);
// For a host with so many GPUs.
Pipeline from_upstream(const Json& tree, int gpus);

}  // namespace ingot::diffusion
