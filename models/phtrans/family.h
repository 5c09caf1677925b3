// The functions that family.cpp puts in this family's table. See Family for what each does.
#pragma once

#include "models/family.h"
#include "models/phtrans/description.h"

namespace ingot::phtrans {

RunPlan plan_run(const TrainingConfig& config, const RunContext& context);
RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape, const Runtime& runtime);
Prediction predict(const ModelFile& model, const Config& config, const PredictionRequest& request,
                   Runtime& runtime);
std::vector<std::string> check_inputs(const ModelFile* model, const Config& config,
                                      const PredictionRequest& request);
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime);

// Whether the tree is one of upstream's YAML configuration files.
bool is_upstream_tree(const Json& tree);
std::vector<UpstreamFlag> phtrans_flags();
FlagEffects effects_of(const UpstreamCall& call, bool fine);

}  // namespace ingot::phtrans
