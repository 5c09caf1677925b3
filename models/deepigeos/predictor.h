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

// Refuses, with advice, a volume that does not fit on the device as a whole.
class VolumeMemoryCheck {
 public:
  // Measures the device's free memory once, here.
  VolumeMemoryCheck(int width, const Runtime& runtime);

  // Checks a lower bound on the memory, which is cheap enough to do before resampling.
  void check(const Index3& size) const;

  // Runs `allocate`, and turns running out of memory into a refusal.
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

// The masks of the last network and of any P-Net before it, on the network's grid.
struct Masks {
  HostTensor last;
  HostTensor proposal = {};  // only from an R-Net
  HostTensor clicks = {};    // only if they were simulated; as Predictor::segment takes them
};

class Predictor {
 public:
  Predictor(const ModelFile& model, Runtime& runtime);

  const Description& description() const { return description_; }
  Cascade& cascade() { return cascade_; }
  // Measures the free memory anew on each call, since a predictor may live for days.
  VolumeMemoryCheck memory_check() const { return {description_.width, runtime_}; }
  // Resamples and crops a one-channel scan as training does. Refuses one that is clearly too large.
  CroppedSample prepare(const segmentation::Case& reduced) const;

  // `clicks` is a [2, size] mask of the foreground clicks and the background clicks. A P-Net
  // ignores it.
  Masks segment(const Sample& sample, const std::vector<uint8_t>& clicks);
  // Uses the clicks that validation would simulate for a case of this name.
  Masks segment_with_simulated_clicks(const std::string& name, const Sample& labelled,
                                      const kernels::ClickParams& params, uint64_t seed);

 private:
  using ClickSourceMaker = std::function<ClickSource(Graph&, const StoredCase&)>;

  Masks run(const std::string& name, const Sample& sample, bool keeps_clicks,
            const ClickSourceMaker& make_clicks);

  Runtime& runtime_;
  Description description_;
  ParameterStore store_;
  Cascade cascade_;
};

// A scan may have all of the training data's channels, or only the one that the network reads.
segmentation::ReadOptions read_options_of(const ModelFile& model, const Config& config);

constexpr const char* kConflictingClicks =
    "a voxel is clicked both as foreground and as background";

const PredictorSpec& predictor_spec();

}  // namespace ingot::deepigeos
