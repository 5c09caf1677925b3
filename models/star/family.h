// STAR: face landmarks from a stacked hourglass.
#pragma once

#include "models/star/evaluation.h"
#include "models/star/export.h"
#include "models/star/prediction.h"
#include "models/star/task.h"
#include "models/star/upstream_flags.h"
#include "models/star/workload.h"

namespace ingot::star {

class StarFamily final : public Family {
 public:
  std::vector<UpstreamFlag> upstream_flags() const override { return star_flags(); }
  FlagEffects translate_flags(const UpstreamCall& call) const override {
    return effects_of(call.flags);
  }
  Aid aid(const Settings& /*settings*/) const override { return Aid::faces; }

  DataCheck check(const Settings& settings, const CheckRequest& request) const override {
    return check_faces(settings, request);
  }
  std::vector<std::string> check_inputs(const ModelFile* /*model*/, const Settings& settings,
                                        const PredictionRequest& request) const override {
    return photo_problems(settings, request);
  }
  void check_scored(const ModelFile& model, const Settings& settings,
                    const EvaluationRequest& request) const override {
    check_scored_faces(model, settings, request);
  }
  std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                  Runtime& runtime) const override {
    return star::make_task(settings, request, runtime);
  }
  Workload make_workload(const Settings& settings, const WorkloadShape& shape,
                         Runtime& runtime) const override {
    return random_faces(settings, shape, runtime);
  }
  std::vector<PredictionJob> predict(const ModelFile& model, const Settings& settings,
                                     const PredictionRequest& request,
                                     Runtime& runtime) const override {
    return landmark_jobs(model, settings, request, runtime);
  }
  Evaluation evaluate(const ModelFile& model, const Settings& settings,
                      const EvaluationRequest& request, Runtime& runtime) const override {
    return evaluate_faces(model, settings, request.data, request.split, runtime);
  }
  std::vector<ExportedNetwork> networks(const ModelFile& model,
                                        const Settings& settings) const override {
    return exported_networks(model, settings);
  }
};

}  // namespace ingot::star
