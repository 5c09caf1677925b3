// From the files and folders on a command line to one mask for each case.
#pragma once

#include "models/family.h"
#include "models/segmentation/cases.h"
#include "models/segmentation/mask_files.h"

namespace ingot::segmentation {

// Gives label values on the image's grid, and may change its voxels.
using Segmenter = std::function<std::vector<uint16_t>(const std::string& name, Case& scan)>;

// What shows in the names and headers of these inputs. Their voxels could take hours to read.
std::vector<std::string> header_problems(const std::vector<fs::path>& inputs,
                                         const ReadOptions& rules);

// Refuses, before anything is written, inputs that would overwrite each other or existing files.
std::vector<PredictionJob> mask_jobs(const PredictionRequest& request, const ReadOptions& rules,
                                     const Segmenter& segment, const MaskFiles& options = {});

}  // namespace ingot::segmentation
