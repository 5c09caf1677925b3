// nnU-Net's 3d_fullres configuration.
#pragma once

#include "models/family.h"

namespace ingot::unet {

class UnetFamily final : public Family {
 public:
  DataCheck check(const Settings& settings, const fs::path& data) const override;
  std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                  Runtime& runtime) const override;
  Workload make_workload(const Settings& settings, const WorkloadShape& shape,
                         Runtime& runtime) const override;
  std::vector<PredictionJob> predict(const Model& model, const Settings& settings,
                                     const PredictionRequest& request,
                                     Runtime& runtime) const override;
  Evaluation evaluate(const Model& model, const Settings& settings, const fs::path& data,
                      Split split, Runtime& runtime) const override;
};

}  // namespace ingot::unet
