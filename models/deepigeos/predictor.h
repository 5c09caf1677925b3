// A trained P-Net or R-Net, run on one whole volume at a time.
#pragma once

#include "models/deepigeos/description.h"
#include "models/deepigeos/room.h"
#include "models/deepigeos/stored_case.h"
#include "models/model.h"

namespace ingot::deepigeos {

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
  Room room() const { return {description_.width, runtime_}; }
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
  Cascade cascade_;
};

}  // namespace ingot::deepigeos
