// A trained P-Net or R-Net, run on one whole volume at a time.
#pragma once

#include "engine/program.h"
#include "engine/runtime.h"
#include "models/deepigeos/cascade.h"
#include "models/deepigeos/config.h"
#include "models/deepigeos/network.h"
#include "models/inference_session.h"
#include "models/model_file.h"

namespace ingot::deepigeos {

// Whether a whole volume fits on the device, and what the user is told if not.
class VolumeMemoryCheck {
 public:
  // Takes the memory that is free now.
  VolumeMemoryCheck(int width, const Runtime& runtime);

  // A quick bound, for before a volume is resampled.
  void check(const Index3& size) const;

  // Runs `allocate`, which gives the exact answer.
  auto fit(const Index3& size, const auto& allocate) const {
    try {
      return allocate();
    } catch (const OutOfMemory& error) {
      refuse_size(size, error.what());
    }
  }

 private:
  [[noreturn]] void refuse_size(const Index3& size, const std::string& cause) const;

  std::string device_;
  double free_bytes_;
  double min_bytes_per_voxel_;
};

// On the network's grid.
struct Masks {
  HostTensor last;
  HostTensor proposal = {};  // only from an R-Net
};

class Predictor {
 public:
  Predictor(const ModelFile& model, Runtime& runtime);

  const Description& description() const { return description_; }
  Cascade& cascade() { return cascade_; }
  // As it is now, since a predictor may live for days.
  VolumeMemoryCheck memory_check() const { return {description_.width, runtime_}; }
  // Resamples and crops it, as training does. Refuses a scan that is plainly too large.
  CroppedSample prepare(const segmentation::Case& reduced) const;

  // `clicks` is 1 at each click, as [2, size]: the foreground's, and then the background's. A P-Net
  // takes none.
  Masks segment(const Sample& sample, const std::vector<uint8_t>& clicks);
  // With the clicks that validation makes for a case of this name.
  Masks segment_with_simulated_clicks(const std::string& name, const Sample& labelled,
                                      const kernels::ClickParams& params, uint64_t seed);

 private:
  using ClickerOf = std::function<Clicker(Graph&, const StoredCase&)>;

  Masks run(const std::string& name, const Sample& sample, const ClickerOf& clicker_of);

  Runtime& runtime_;
  Description description_;
  ParameterStore store_;
  Cascade cascade_;
};

const PredictorSpec& predictor_spec();

// An R-Net's scan that stays on the device, with all that no click changes. A click then costs the
// geodesic maps and the R-Net, and moves only the clicks and the mask.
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
