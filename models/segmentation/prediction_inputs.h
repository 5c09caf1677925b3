// Finds the cases among the files and folders that `ingot predict` is given.
#pragma once

#include "models/segmentation/dataset.h"

namespace ingot::segmentation {

// A folder gives its volumes, and its DICOM series at any depth. A series is named after the entry
// of that folder which holds it or, if that holds several, after all the folders down to its own.
std::vector<CaseFiles> cases_among(const std::vector<fs::path>& inputs, int channels);

// Refuses file names that show a missing channel or the wrong modality.
void check_names(const CaseFiles& files, const ReadOptions& options);

// Returns the problems that show in the inputs' names and headers. The voxels are not checked,
// since reading them could take hours.
std::vector<std::string> header_problems(const std::vector<fs::path>& inputs,
                                         const ReadOptions& options);

// Reads one scan as it is stored, with the checks of `ingot predict`. Several files are its
// channels: in the order of their numbers if they have any, and otherwise in the order given,
// unless their names contradict that.
Volume read_one_scan(const std::vector<fs::path>& inputs,
                     const std::vector<std::string>& channel_names, const ReadOptions& options);

}  // namespace ingot::segmentation
