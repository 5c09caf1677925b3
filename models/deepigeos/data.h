// A labelled data set in either layout, and the one channel of it that the networks read.
#pragma once

#include "engine/distributed/process_group.h"
#include "models/deepigeos/channels.h"
#include "models/deepigeos/preprocess.h"
#include "models/segmentation/cases.h"
#include "models/segmentation/folds.h"

namespace ingot::deepigeos {

struct LabelledData {
  LabelledData(const Settings& settings, const fs::path& folder, const std::string& usual_channel);

  // With that channel alone, and its labels merged. Shows its warnings.
  segmentation::Case read(const segmentation::CaseFiles& files) const;
  const fs::path& image_of(const segmentation::CaseFiles& files) const;

  segmentation::Dataset dataset;
  segmentation::FoldMaker default_folds;
  segmentation::ReadOptions rules{};
  int channel = 0;
  bool began_in_format_1 = false;  // the run then validates on whole volumes, as it did before
};

struct PreparedCase {
  std::string name;
  fs::path image;
  bool held_out;
  Sample sample;
  NetworkGrid grid;
  segmentation::Case scan;  // only its grids, to put a mask back on
};

struct TrainingData {
  std::vector<std::string> problems;
  std::vector<std::string> held_out = {};
  std::string digest = {};  // changes with anything in the data that changes training
};

// Reads each case of the fold once, and gives those that are sound to `take`, in the order of their
// names. `admit` may refuse a case by its size, before it is resampled, on any thread. The
// ranks of one process read together.
TrainingData prepare_cases(const LabelledData& data, const Settings& settings, double spacing,
                           const std::function<void(const Index3&)>& admit,
                           const std::function<void(const PreparedCase&)>& take,
                           const ProcessGroup& group = {});

}  // namespace ingot::deepigeos
