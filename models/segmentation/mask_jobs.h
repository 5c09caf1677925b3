// Turns the inputs of `ingot predict` into jobs that each write one mask file.
#pragma once

#include "models/family.h"
#include "models/segmentation/dataset.h"

namespace ingot::segmentation {

// What is written beside the masks, and what they must never replace.
struct MaskFiles {
  bool with_probabilities = false;  // NAME.npz and NAME.pkl beside each mask
  fs::path training_labels = {};    // the folder in data.labels, whatever its name
};

// Removes the .npz and .pkl that Ingot wrote for an earlier mask of this name, if any.
void discard_probabilities(const fs::path& mask);

// Returns label values on the grid of `scan.image`. It may modify the scan's voxels.
using Segmenter = std::function<std::vector<uint16_t>(const std::string& name, Case& scan)>;

// Returns the problems that show in the inputs' names and headers. The voxels are not checked,
// since reading them could take hours.
std::vector<std::string> header_problems(const std::vector<fs::path>& inputs,
                                         const ReadOptions& options);

// Returns one job for each case. Refuses, before anything is written, masks that would overwrite
// each other or existing files.
std::vector<PredictionJob> mask_jobs(const PredictionRequest& request, const ReadOptions& options,
                                     const Segmenter& segment, const MaskFiles& outputs = {});

}  // namespace ingot::segmentation
