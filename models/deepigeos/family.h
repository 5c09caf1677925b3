// The functions in this family's table (see Family), and the click files and metrics that they use.
#pragma once

#include "kernels/segmentation/masks.h"
#include "models/deepigeos/config.h"
#include "models/deepigeos/preprocess.h"
#include "models/family.h"

namespace ingot::deepigeos {

RunPlan plan_run(const TrainingConfig& config, const RunContext& context);
RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape, const Runtime& runtime);
Prediction predict(const ModelFile& model, const Config& config, const PredictionRequest& request,
                   Runtime& runtime);
std::vector<std::string> check_inputs(const ModelFile* model, const Config& config,
                                      const PredictionRequest& request);
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime);

// Translates upstream's configuration file. Returns nothing for any other tree.
std::optional<Configuration> from_upstream(const Json& tree, const std::string& source);

// The files that --clicks, --foreground-clicks and --background-clicks name.
class ClickFiles {
 public:
  // `list` is JSON or CSV, or a folder with one for each scan. The others are .npy volumes. Refuses
  // a file that does not exist.
  ClickFiles(fs::path list, fs::path foreground, fs::path background);

  // Refuses, before any scan is read, files that cannot be matched to one of these scans.
  void check(const std::vector<std::string>& scans) const;
  // Returns a scan's list and the two volumes. Each path is empty if there is no such file.
  std::vector<fs::path> of(const std::string& scan) const;
  // Reads a scan's clicks, in the layout that Predictor::segment takes.
  std::vector<uint8_t> read(const std::string& name, const segmentation::Case& scan,
                            const NetworkGrid& grid) const;

 private:
  std::vector<fs::path> named_after(const std::string& scan) const;
  fs::path list_for(const std::string& scan) const;

  fs::path list_, foreground_, background_;
  std::multimap<std::string, fs::path> lists_by_stem_;
};

// Writes clicks in that layout to a file that gives them back through ClickFiles.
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
