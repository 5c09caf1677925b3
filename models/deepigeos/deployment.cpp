#include "models/deepigeos/deployment.h"

#include "io/console.h"
#include "models/deepigeos/channels.h"
#include "models/deepigeos/interaction.h"

namespace ingot::deepigeos {
namespace {

template <class Interface>
class DeployedCascade : public Interface {
 public:
  DeployedCascade(const ModelFile& model, const Settings& settings, Runtime& runtime)
      : predictor(model, runtime),
        rules_(segmentation::ReadOptions::from(settings,
                                               int(predictor.description().channel_names.size()))),
        channel_(channel_to_read(settings, model, predictor.description())) {}

  std::vector<int> channel_counts() const override {
    return rules_.channels == 1 ? std::vector{1} : std::vector{1, rules_.channels};
  }
  int highest_label() const override { return 1; }
  LabelMap segment(Volume image, const ProgressCallback& /*on_progress*/) override {
    const segmentation::Case scan = reduced(std::move(image));
    return with_context(kScanInMemory, [&] {
      const auto [grid, sample] = predictor.prepare(scan);
      const std::vector<uint8_t> no_clicks(predictor.cascade().refines() ? 2 * volume(grid.size())
                                                                         : 0);
      const Masks masks = predictor.segment(sample, no_clicks);
      return on_source_grid(grid.on_source(masks.last.values<int16_t>()), scan);
    });
  }

 protected:
  segmentation::Case reduced(Volume image) const {
    segmentation::Case scan = conformed(std::move(image), {}, kScanInMemory, rules_);
    std::ranges::for_each(scan.warnings, warn);
    with_context(kScanInMemory, [&] { reduce_to_channel(scan, channel_); });
    return scan;
  }

  Predictor predictor;

 private:
  segmentation::ReadOptions rules_;
  int channel_;
};

class DeployedRnet final : public DeployedCascade<ClickDeployment> {
 public:
  DeployedRnet(const ModelFile& model, const Settings& settings, Runtime& runtime)
      : DeployedCascade(model, settings, runtime), runtime_(runtime) {}

  std::unique_ptr<Interaction> interact(Volume image) override {
    segmentation::Case scan = reduced(std::move(image));
    return with_context(kScanInMemory, [&] {
      const CroppedSample prepared = predictor.prepare(scan);
      return std::make_unique<ResidentScan>(predictor, std::move(scan), prepared, runtime_);
    });
  }

 private:
  Runtime& runtime_;
};

}  // namespace

std::unique_ptr<InferenceSession> deploy(const ModelFile& model, const Settings& settings,
                                         Runtime& runtime) {
  if (model.description.contains("pnet_width"))
    return std::make_unique<DeployedRnet>(model, settings, runtime);
  return std::make_unique<DeployedCascade<ScanDeployment>>(model, settings, runtime);
}

}  // namespace ingot::deepigeos
