// Turns the inputs of `ingot predict` into jobs that each write one mask file.
#pragma once

#include "models/family.h"
#include "models/segmentation/dataset.h"

namespace ingot::segmentation {

// The flag that chooses the masks' format, which every family that writes masks has.
FamilyFlag format_flag();

struct MaskOptions {
  LabelScheme scheme;
  bool with_probabilities = false;  // NAME.npz and NAME.pkl beside each mask
  fs::path training_labels = {};    // the folder in data.labels, which masks must never replace
  // Returns the other files that the mask of the case with this name depends on.
  std::function<std::vector<fs::path>(const std::string&)> more_inputs = {};
};

// NAME.npz for NAME.nii.gz.
fs::path probabilities_path(const fs::path& mask);
// Removes the .npz and .pkl that Ingot wrote for an earlier mask of this name, if any.
void discard_probabilities(const fs::path& mask);

struct MaskDestination {
  // An earlier call may have `begun` the same mask, and saved only its probabilities.
  enum class State : uint8_t { absent, begun, finished };

  CaseFiles files;
  fs::path path;
  State state = State::absent;
};

// Refuses masks that would replace each other, an input or a data set's file, and, without
// --overwrite, any existing file. The request's `out` is their folder.
void check_destinations(std::span<const MaskDestination> masks, const PredictionRequest& request,
                        const MaskOptions& options);

// Returns label values on the grid of `scan.image`. It may modify the scan's voxels. The caller
// writes `mask`.
using Segmenter =
    std::function<std::vector<uint16_t>(const std::string& name, Case& scan, const fs::path& mask)>;

// Returns one job for each case. A mask that this model made from these inputs is kept, unless the
// request overwrites those of a call that ran to its end. Refuses, before anything is written,
// masks that would replace each other or any other file.
Prediction mask_jobs(const PredictionRequest& request, const ReadOptions& reading,
                     const Segmenter& segment, const MaskOptions& options);

}  // namespace ingot::segmentation
