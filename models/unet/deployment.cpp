#include "models/unet/deployment.h"

#include "io/console.h"
#include "models/unet/predictor.h"

namespace ingot::unet {
namespace {

class DeployedUnet final : public ScanDeployment {
 public:
  DeployedUnet(const ModelFile& model, const Settings& settings, Runtime& runtime)
      : predictor_(model.folds(), settings, runtime),
        rules_(read_options(settings, predictor_.description())) {
    if (predictor_.options().save_probabilities)
      settings.reject("prediction.save_probabilities",
                      "false, since the library writes no results");
  }

  std::vector<int> channel_counts() const override { return {rules_.channels}; }
  int highest_label() const override {
    const segmentation::LabelScheme& scheme = predictor_.description().scheme;
    return std::ranges::max(scheme.targets.regions ? scheme.painted_values
                                                   : segmentation::foreground_values(scheme));
  }
  LabelMap segment(Volume image, const ProgressCallback& on_progress) override {
    const segmentation::Case scan = conformed(std::move(image), {}, kScanInMemory, rules_);
    std::ranges::for_each(scan.warnings, warn);
    return on_source_grid(
        with_context(kScanInMemory,
                     [&] { return predictor_.segment(scan.image, nullptr, on_progress); }),
        scan);
  }

 private:
  Predictor predictor_;
  segmentation::ReadOptions rules_;
};

}  // namespace

std::unique_ptr<InferenceSession> deploy(const ModelFile& model, const Settings& settings,
                                         Runtime& runtime) {
  return std::make_unique<DeployedUnet>(model, settings, runtime);
}

}  // namespace ingot::unet
