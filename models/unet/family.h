// nnU-Net's 3d_fullres configuration.
#pragma once

#include "models/segmentation/summary.h"
#include "models/unet/export.h"
#include "models/unet/inference.h"
#include "models/unet/nnunet_files.h"

namespace ingot::unet {

class UnetFamily final : public Family {
 public:
  std::optional<Configuration> translate(const Json& tree,
                                         const std::string& source) const override {
    return from_nnunet(tree, source);
  }
  std::vector<UpstreamFlag> upstream_flags() const override { return nnunet_flags(); }
  FlagEffects translate_flags(const UpstreamCall& call) const override {
    return effects_of(call.flags);
  }
  bool cross_validates() const override { return true; }

  DataCheck check(const Settings& settings, const CheckRequest& request) const override;
  std::vector<std::string> check_inputs(const ModelFile* model, const Settings& settings,
                                        const PredictionRequest& request) const override {
    return input_problems(model, settings, request);
  }
  void check_scored(const ModelFile& model, const Settings& settings,
                    const EvaluationRequest& request) const override {
    check_scored_cases(model, settings, request);
  }
  std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                  Runtime& runtime) const override;
  Workload make_workload(const Settings& settings, const WorkloadShape& shape,
                         Runtime& runtime) const override;
  std::vector<PredictionJob> predict(const ModelFile& model, const Settings& settings,
                                     const PredictionRequest& request,
                                     Runtime& runtime) const override {
    return prediction_jobs(model, settings, request, runtime);
  }
  Evaluation evaluate(const ModelFile& model, const Settings& settings,
                      const EvaluationRequest& request, Runtime& runtime) const override {
    return evaluate_model(model, settings, request, runtime);
  }
  void discard_evaluation(const fs::path& out) const override {
    segmentation::discard_summaries(out);
  }
  std::vector<ExportedNetwork> networks(const ModelFile& model,
                                        const Settings& settings) const override {
    return exported_networks(model, settings);
  }
};

}  // namespace ingot::unet
