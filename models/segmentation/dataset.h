// The files of a data set in nnU-Net's layout or the Medical Segmentation Decathlon's.
#pragma once

#include "models/segmentation/labels.h"

namespace ingot::segmentation {

struct CaseFiles {
  std::string name;
  std::vector<fs::path> images;  // one for each channel, or one with all of them
  fs::path label = {};
};

struct Dataset {
  fs::path folder;
  std::vector<std::string> channel_names;
  LabelScheme scheme;
  std::vector<CaseFiles> cases = {};       // sorted by name
  std::vector<std::string> problems = {};  // files that are missing or have no partner
  fs::path splits = {};                    // in place of the folder's splits_final.json
  std::string orientation = {};            // that its dataset.json asks for, if any
};

// RAS if this key of an nnU-Net file names one of its reorienting readers, and otherwise empty.
std::string orientation_of_reader(const Json& tree, const std::string& key);

// Refuses at once only what is wrong with dataset.json itself. Opens no volume.
// `ending` follows "images" and "labels" in the names of its folders.
Dataset open_dataset(const fs::path& folder, const std::string& ending = "Tr");

// The cases that have a file in both, sorted by name. One that does not is a problem, or, if it has
// an image, is listed among any `unlabelled`.
std::vector<CaseFiles> pair_folders(const fs::path& image_folder, const fs::path& label_folder,
                                    std::vector<std::string>& problems,
                                    std::vector<std::string>* unlabelled = nullptr);

// Against a model's. Names that differ may mean the same. A name that has another number cannot.
void check_same_meaning(const Dataset& dataset, const std::vector<std::string>& trained_channels,
                        const LabelScheme& trained_scheme);

// Groups files by case: `scan_0000.nii.gz` and `scan_0001.nii.gz` are two channels of `scan`. A
// name among `whole_names` is a case's own, even if it ends like a channel's.
std::vector<CaseFiles> group_channels(const std::vector<fs::path>& files,
                                      const std::vector<std::string>& whole_names = {});

// dataset.json may name a case anything. This stays in its folder, is not hidden, and is no
// other's.
std::string as_file_name(const std::string& case_name);

// Refuses a case whose numbered files do not run from 0000 without a gap.
void check_channel_numbers(const CaseFiles& files);

}  // namespace ingot::segmentation
