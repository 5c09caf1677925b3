// AnimeDiffusion: colouring a line drawing from a reference picture.
#pragma once

#include "models/diffusion/evaluation.h"
#include "models/diffusion/export.h"
#include "models/diffusion/prediction.h"
#include "models/diffusion/task.h"
#include "models/diffusion/upstream_pipeline.h"
#include "models/diffusion/workload.h"

namespace ingot::diffusion {

class DiffusionFamily final : public Family {
 public:
  std::optional<Configuration> translate(const Json& tree,
                                         const std::string& source) const override {
    if (is_upstream_pipeline(tree))
      refuse("{}: is a list of tasks. Give it to `ingot run`", source);
    return std::nullopt;
  }
  std::optional<Pipeline> translate_pipeline(const Json& tree, int gpus) const override {
    return is_upstream_pipeline(tree) ? std::optional(from_upstream(tree, gpus)) : std::nullopt;
  }
  Aid aid(const Settings& /*settings*/) const override { return Aid::reference; }

  DataCheck check(const Settings& settings, const CheckRequest& request) const override {
    return check_pictures(settings, request);
  }
  std::vector<std::string> check_inputs(const ModelFile* /*model*/, const Settings& settings,
                                        const PredictionRequest& request) const override {
    return colouring_problems(settings, request);
  }
  void check_scored(const ModelFile& model, const Settings& settings,
                    const EvaluationRequest& request) const override {
    check_scored_pictures(model, settings, request);
  }
  std::vector<fs::path> companions(const fs::path& input) const override {
    return reference_folders(input);
  }
  std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                  Runtime& runtime) const override {
    return diffusion::make_task(settings, request, runtime);
  }
  Workload make_workload(const Settings& settings, const WorkloadShape& shape,
                         Runtime& runtime) const override {
    return random_pictures(settings, shape, runtime);
  }
  std::vector<PredictionJob> predict(const ModelFile& model, const Settings& settings,
                                     const PredictionRequest& request,
                                     Runtime& runtime) const override {
    return colouring_jobs(model, settings, request, runtime);
  }
  Evaluation evaluate(const ModelFile& model, const Settings& settings,
                      const EvaluationRequest& request, Runtime& runtime) const override {
    return evaluate_pictures(model, settings, request, runtime);
  }
  std::vector<ExportedNetwork> networks(const ModelFile& model,
                                        const Settings& settings) const override {
    return exported_networks(model, settings);
  }
};

}  // namespace ingot::diffusion
