// A data set in nnU-Net's layout or the Medical Segmentation Decathlon's: its files, its folds, and
// the reading of its cases.
#pragma once

#include <optional>

#include "io/config/settings.h"
#include "models/config.h"
#include "models/data/split.h"
#include "models/segmentation/labels.h"
#include "models/segmentation/scan.h"

namespace ingot::segmentation {

// The files of a data set in nnU-Net's layout or the Medical Segmentation Decathlon's.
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

// scikit-learn's KFold(5, shuffle=True, random_state=12345), which nnU-Net uses. With fewer than
// five names, each is a fold.
std::vector<Split> default_folds(const std::vector<std::string>& sorted_names);

using SplitMaker = std::vector<Split> (*)(const std::vector<std::string>& sorted_names);

// From splits_final.json in the data folder, if it is there. With no index, every case is in both.
Split choose_fold(const Dataset& dataset, std::optional<int> index,
                  SplitMaker make_folds = default_folds);

// Whether it is one file, with no channel's number or with that of the rules' lone channel.
bool may_be_lone_channel(const CaseFiles& files, const ReadOptions& rules);

// Refuses a case whose files have, in all, another number of channels than the rules need.
void check_channel_count(const CaseFiles& files, int channels, const ReadOptions& rules);

// Refuses with every fault in the case's files, one on each line.
Case read_case(const CaseFiles& files, const ReadOptions& rules, const LabelScheme& scheme);

// A label file's, or a mask's.
std::vector<int16_t> labels_of(const Volume& mask, const fs::path& path, const LabelScheme& scheme);

// Those of labelled cases, by their headers. One that cannot be read is left out.
std::vector<Geometry> grids_of(std::span<const CaseFiles> cases);
// That of over half of them, or else RAS.
std::string usual_orientation(std::span<const Geometry> grids);

// About the most memory that reading and resampling a case takes, by the larger of its two grids.
size_t case_bytes(int channels, int64_t voxels);
// That of the largest case, by the headers, as it is or at that spacing. Those that cannot be read
// do not count.
size_t largest_case_bytes(std::span<const CaseFiles> cases, std::optional<double> spacing = {});
// How many cases of that size fit the budget together.
int case_threads(size_t bytes, const HostBudget& budget);

}  // namespace ingot::segmentation
