// The functions that family.cpp puts in this family's table. See Family for what each does.
#pragma once

#include "models/family.h"
#include "models/unet/plan.h"

namespace ingot::unet {

RunPlan plan_run(const TrainingConfig& config, const RunContext& context);
RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape, const Runtime& runtime);
std::vector<PredictionJob> predict(const ModelFile& model, const Config& config,
                                   const PredictionRequest& request, Runtime& runtime);
std::vector<std::string> check_inputs(const ModelFile* model, const Config& config,
                                      const PredictionRequest& request);
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime);

// Refuses a configuration that Ingot would not compute as nnU-Net does.
Plan plan_in(const Json& plans, const std::string& configuration);
Plan read_nnunet_plan(const fs::path& file, const std::string& configuration);

// Nothing unless the tree is that of a plans file or of postprocessing.json.
std::optional<Configuration> from_nnunet(const Json& tree, const fs::path& source);

std::vector<UpstreamFlag> nnunet_flags();
FlagEffects effects_of(const GivenFlags& flags);

}  // namespace ingot::unet
