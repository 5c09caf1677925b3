#include "models/phtrans/deployment.h"

#include "io/console.h"
#include "models/phtrans/predictor.h"
#include "models/segmentation/scan.h"

namespace ingot::phtrans {
namespace {

class DeployedStages final : public ScanDeployment {
 public:
  DeployedStages(const ModelFile& model, const Settings& settings, Runtime& runtime)
      : predictor_(model, settings, runtime) {
    warn_if_uncropped(predictor_, model);
  }

  std::vector<int> channel_counts() const override { return {1}; }
  int highest_label() const override { return predictor_.description().outputs().values.back(); }
  LabelMap segment(Volume image, const ProgressCallback& on_progress) override {
    const segmentation::Case scan =
        conformed(std::move(image), {}, kScanInMemory, predictor_.rules());
    std::ranges::for_each(scan.warnings, warn);
    const Box box = predictor_.region_of(kScanInMemory, scan.image);
    if (on_progress && predictor_.locates()) on_progress(0.25);
    return on_source_grid(predictor_.segment(scan.image, box), scan);
  }

 private:
  Predictor predictor_;
};

}  // namespace

std::unique_ptr<InferenceSession> deploy(const ModelFile& model, const Settings& settings,
                                         Runtime& runtime) {
  return std::make_unique<DeployedStages>(model, settings, runtime);
}

}  // namespace ingot::phtrans
