// An R-Net's scan that stays on the device, with all that no click changes. A click then costs the
// geodesic maps and the R-Net, and moves only the clicks and the mask.
#pragma once

#include "engine/program.h"
#include "models/deepigeos/predictor.h"
#include "models/deployment.h"

namespace ingot::deepigeos {

class ResidentScan final : public Interaction {
 public:
  // `reduced` has one channel.
  ResidentScan(Predictor& predictor, segmentation::Case reduced, const CroppedSample& prepared,
               Runtime& runtime);

  LabelMap refine(std::span<const Click> clicks) override;

 private:
  void prepare(Cascade& cascade, const Sample& sample, Runtime& runtime);

  segmentation::Case scan_;  // without its voxels
  NetworkGrid grid_;
  std::vector<uint8_t> marks_;   // what `clicks_` is to hold
  std::vector<int64_t> marked_;  // where that is not 0
  Variable clicks_, mask_;
  std::optional<Program> program_;
  std::function<void()> replay_;
};

}  // namespace ingot::deepigeos
