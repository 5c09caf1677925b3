// The functions in this family's table (see Family), and the click files and metrics that they use.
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

// Translates upstream's configuration file. Returns nothing for any other tree.
std::optional<Configuration> from_upstream(const Json& tree, const std::string& source);

// The files that --clicks, --foreground-clicks and --background-clicks name.
struct ClickFiles {
  fs::path list;                    // JSON or CSV, or a folder with one for each scan
  fs::path foreground, background;  // .npy volumes
};

// Refuses, before any scan is read, click files that cannot be matched to one of these scans.
void check_click_files(const ClickFiles& files, const std::vector<std::string>& scans);

// Reads a scan's clicks, in the layout that Predictor::segment takes.
std::vector<uint8_t> user_clicks(const ClickFiles& files, const std::string& name,
                                 const segmentation::Case& scan, const NetworkGrid& grid);

// Writes clicks in that layout to a file that gives them back through `user_clicks`.
void write_clicks(const fs::path& path, std::span<const uint8_t> clicks,
                  const segmentation::Case& scan, const NetworkGrid& grid);

// Accumulates Dice, IoU and the average symmetric surface distance (ASSD) over cases.
class ScoreSums {
 public:
  ScoreSums() = default;
  explicit ScoreSums(const HostTensor& scores) { add(scores); }

  // Takes a result of ops::ScoreMask, or a sum of them.
  void add(const HostTensor& scores);

  // Returns NaN if Dice is defined for no case.
  double dice() const { return mean(kernels::MaskScore::kDice, kernels::MaskScore::kHasDice); }
  // Returns the means of "dice", "iou" and "assd".
  Json means() const;
  // Returns, for each metric, the number of cases for which it is undefined.
  Json undefined() const;
  // Returns the means and the undefined counts, under their names in the training log.
  Json metrics(const std::string& prefix) const;

 private:
  double mean(int sum, int count) const { return sums_[sum] / sums_[count]; }

  std::array<double, kernels::MaskScore::kCount> sums_{};
};

}  // namespace ingot::deepigeos
