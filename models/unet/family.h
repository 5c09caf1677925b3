// The functions that family.cpp puts in this family's table. See Family for what each does.
#pragma once

#include "models/family.h"
#include "models/unet/plan.h"

namespace ingot::unet {

RunPlan plan_run(const TrainingConfig& config, const RunContext& context);
RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape, const Runtime& runtime);
Prediction predict(const ModelFile& model, const Config& config, const PredictionRequest& request,
                   Runtime& runtime);
std::vector<std::string> check_inputs(const ModelFile* model, const Config& config,
                                      const PredictionRequest& request);
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime);

std::vector<ExportedNetwork> export_networks(const ModelFile& model, const Config& config);

// Reads one configuration of nnU-Net's plans. Refuses any that Ingot would compute differently.
Plan plan_in(const Json& plans, const std::string& configuration);

// Translates nnU-Net's plans file or postprocessing.json. Returns nothing for any other tree.
std::optional<Configuration> from_nnunet(const Json& tree, const fs::path& source);

std::vector<UpstreamFlag> nnunet_flags();
FlagEffects effects_of(const UpstreamCall& call, const std::string& family);
// Returns the settings that one of nnU-Net's trainer classes changes. Refuses any other trainer.
Json settings_of_trainer(const std::string& name);

// Makes the tasks of pipelines/unet-best.yaml. Returns nothing for any other kind of file.
std::optional<Pipeline> best_configuration_pipeline(const Json& tree, int gpus);

}  // namespace ingot::unet
