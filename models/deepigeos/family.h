// The functions that family.cpp puts in this family's table. See Family for what each does.
#pragma once

#include "kernels/segmentation/masks.h"
#include "models/deepigeos/config.h"
#include "models/deepigeos/preprocess.h"
#include "models/family.h"

namespace ingot::deepigeos {

RunPlan plan_run(const TrainingConfig& config, const RunContext& context);
RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape, const Runtime& runtime);
std::vector<PredictionJob> predict(const ModelFile& model, const Config& config,
                                   const PredictionRequest& request, Runtime& runtime);
std::vector<std::string> check_inputs(const ModelFile* model, const Config& config,
                                      const PredictionRequest& request);
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime);

// Nothing unless the tree has upstream's sections.
std::optional<Configuration> from_upstream(const Json& tree, const std::string& source);

// The files that --clicks, --foreground-clicks and --background-clicks name.
struct ClickFiles {
  fs::path list;                    // JSON or CSV, or a folder with one for each scan
  fs::path foreground, background;  // .npy volumes
};

// Refuses, before any scan is read, clicks that cannot be told to belong to one of these scans.
void check_click_files(const ClickFiles& files, const std::vector<std::string>& scans);

// As Predictor::segment takes them.
std::vector<uint8_t> user_clicks(const ClickFiles& files, const std::string& name,
                                 const segmentation::Case& scan, const NetworkGrid& grid);

class ScoreSums {
 public:
  ScoreSums() = default;
  explicit ScoreSums(const HostTensor& lanes) { add(lanes); }

  // Takes a result of ops::ScoreMask, or a sum of them.
  void add(const HostTensor& lanes);

  // NaN if it is defined for no case.
  double dice() const { return mean(kernels::MaskScore::kDice, kernels::MaskScore::kHasDice); }
  // "dice", "iou" and "assd".
  Json means() const;
  // For each of those, how many cases it leaves out.
  Json undefined() const;
  // Both, as figures of the log.
  Json metrics(const std::string& prefix) const;

 private:
  double mean(int lane, int count) const { return sums_[lane] / sums_[count]; }

  std::array<double, kernels::MaskScore::kCount> sums_{};
};

}  // namespace ingot::deepigeos
