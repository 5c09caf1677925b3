// MonoUNI: 3D detection from one roadside camera.
#pragma once

#include "models/monouni/evaluation.h"
#include "models/monouni/export.h"
#include "models/monouni/mfast_config.h"
#include "models/monouni/official_config.h"
#include "models/monouni/prediction.h"
#include "models/monouni/task.h"
#include "models/monouni/workload.h"

namespace ingot::monouni {

class MonouniFamily final : public Family {
 public:
  std::optional<Configuration> translate(const Json& tree,
                                         const std::string& source) const override {
    std::optional<Configuration> official = from_official(tree, source);
    return official ? official : from_mfast(tree, source);
  }
  std::vector<UpstreamFlag> upstream_flags() const override {
    return {{"--dataset_root", "As --data, or the folder above it"},
            {"--evaluate", "Scores the file's tester.resume_model, and trains nothing", "-e",
             UpstreamFlag::Takes::nothing}};
  }
  FlagEffects translate_flags(const UpstreamCall& call) const override {
    FlagEffects effects =
        call.flags.contains("--evaluate") ? testing_effects(call.translated) : FlagEffects{};
    if (call.flags.contains("--dataset_root"))
      effects.data = call.flags.at("--dataset_root").back();
    return effects;
  }
  bool writes_what_it_scores() const override { return true; }
  Aid aid(const Settings& /*settings*/) const override { return Aid::cameras; }

  DataCheck check(const Settings& settings, const CheckRequest& request) const override {
    return check_frames(settings, request);
  }
  std::vector<std::string> check_inputs(const ModelFile* model, const Settings& settings,
                                        const PredictionRequest& request) const override {
    return frame_problems(model, settings, request);
  }
  void check_scored(const ModelFile& model, const Settings& settings,
                    const EvaluationRequest& request) const override {
    check_scored_frames(model, settings, request);
  }
  std::vector<fs::path> companions(const fs::path& input) const override {
    return camera_folders(input);
  }
  std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                  Runtime& runtime) const override {
    return monouni::make_task(settings, request, runtime);
  }
  Workload make_workload(const Settings& settings, const WorkloadShape& shape,
                         Runtime& runtime) const override {
    return random_frames(settings, shape, runtime);
  }
  std::vector<PredictionJob> predict(const ModelFile& model, const Settings& settings,
                                     const PredictionRequest& request,
                                     Runtime& runtime) const override {
    return detection_jobs(model, settings, request, runtime);
  }
  Evaluation evaluate(const ModelFile& model, const Settings& settings,
                      const EvaluationRequest& request, Runtime& runtime) const override {
    return evaluate_frames(model, settings, request, runtime);
  }
  std::vector<ExportedNetwork> networks(const ModelFile& model,
                                        const Settings& settings) const override {
    return exported_networks(model, settings);
  }
};

}  // namespace ingot::monouni
