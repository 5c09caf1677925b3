// Two-stage PHTrans: a coarse network finds the abdomen's organs, and a fine one labels them.
#pragma once

#include "models/phtrans/export.h"
#include "models/phtrans/inference.h"
#include "models/phtrans/task.h"
#include "models/phtrans/upstream_flags.h"
#include "models/phtrans/upstream_keys.h"
#include "models/phtrans/workload.h"

namespace ingot::phtrans {

class PhtransFamily final : public Family {
 public:
  explicit PhtransFamily(bool fine) : fine_(fine) {}

  bool reads_with_flags(const Json& tree) const override { return is_upstream_tree(tree); }
  std::vector<UpstreamFlag> upstream_flags() const override { return phtrans_flags(); }
  FlagEffects translate_flags(const UpstreamCall& call) const override {
    return effects_of(call, fine_);
  }
  DataCheck check(const Settings& settings, const CheckRequest& request) const override {
    return check_data(settings, request);
  }
  std::vector<std::string> check_inputs(const ModelFile* /*model*/, const Settings& settings,
                                        const PredictionRequest& request) const override {
    return input_problems(settings, request);
  }
  void check_scored(const ModelFile& model, const Settings& settings,
                    const EvaluationRequest& request) const override {
    check_scored_cases(model, settings, request);
  }
  std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                  Runtime& runtime) const override {
    return phtrans::make_task(settings, request, runtime);
  }
  Workload make_workload(const Settings& settings, const WorkloadShape& shape,
                         Runtime& runtime) const override {
    return random_scans(settings, shape, runtime);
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
                                        const Settings& settings) const override {
    return exported_networks(model, settings);
  }

 private:
  bool fine_;
};

}  // namespace ingot::phtrans
