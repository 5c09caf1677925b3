// From the files and folders on a command line to one mask file for each case.
#pragma once

#include "models/family.h"
#include "models/segmentation/dataset.h"

namespace ingot::segmentation {

// Where masks and their side files go, and what they may never replace.
struct MaskFiles {
  bool with_probabilities = false;  // NAME.npz and NAME.pkl beside each mask
  fs::path training_labels = {};    // the model's data.labels, which may have any name
};

fs::path mask_path(const CaseFiles& files, const fs::path& out);

// Refuses results that would replace each other, an input or a data set's files, or any file
// unasked.
void check_destinations(const std::vector<CaseFiles>& cases, const PredictionRequest& request,
                        const MaskFiles& options);

// Removes any that Ingot wrote for an earlier mask of that name.
void discard_probabilities(const fs::path& mask);

// Gives label values on the image's grid, and may change its voxels.
using Segmenter = std::function<std::vector<uint16_t>(const std::string& name, Case& scan)>;

// What shows in the names and headers of these inputs. Their voxels could take hours to read.
std::vector<std::string> header_problems(const std::vector<fs::path>& inputs,
                                         const ReadOptions& rules);

// Refuses, before anything is written, inputs that would overwrite each other or existing files.
std::vector<PredictionJob> mask_jobs(const PredictionRequest& request, const ReadOptions& rules,
                                     const Segmenter& segment, const MaskFiles& options = {});

}  // namespace ingot::segmentation
