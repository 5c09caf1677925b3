// DeepIGeoS. The setting `family` tells P-Net from R-Net.
#pragma once

#include "models/deepigeos/export.h"
#include "models/deepigeos/inference.h"
#include "models/deepigeos/options.h"
#include "models/deepigeos/task.h"
#include "models/deepigeos/upstream_config.h"
#include "models/deepigeos/workload.h"

namespace ingot::deepigeos {

class DeepIgeosFamily final : public Family {
 public:
  std::optional<Configuration> translate(const Json& tree,
                                         const std::string& source) const override {
    return from_upstream(tree, source);
  }
  Aid aid(const Settings& settings) const override {
    return is_rnet(settings) ? Aid::clicks : Aid::none;
  }

  DataCheck check(const Settings& settings, const CheckRequest& request) const override {
    return check_data(settings, request);
  }
  std::vector<std::string> check_inputs(const ModelFile* model, const Settings& settings,
                                        const PredictionRequest& request) const override {
    return input_problems(model, settings, request);
  }
  void check_scored(const ModelFile& model, const Settings& settings,
                    const EvaluationRequest& request) const override {
    check_scored_cases(model, settings, request);
  }
  std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                  Runtime& runtime) const override {
    return deepigeos::make_task(settings, request, runtime);
  }
  Workload make_workload(const Settings& settings, const WorkloadShape& shape,
                         Runtime& runtime) const override {
    return random_workload(settings, shape, runtime);
  }
  std::vector<PredictionJob> predict(const ModelFile& model, const Settings& settings,
                                     const PredictionRequest& request,
                                     Runtime& runtime) const override {
    return prediction_jobs(model, settings, request, runtime);
  }
  Evaluation evaluate(const ModelFile& model, const Settings& settings,
                      const EvaluationRequest& request, Runtime& runtime) const override {
    return evaluate_model(model, settings, request.data, request.split, runtime);
  }
  std::vector<ExportedNetwork> networks(const ModelFile& model,
                                        const Settings& /*settings*/) const override {
    return exported_networks(model);
  }
};

}  // namespace ingot::deepigeos
