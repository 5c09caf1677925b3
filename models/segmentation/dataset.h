// A data set in nnU-Net's layout or the Medical Segmentation Decathlon's: its files, and
// the reading of its cases.
#pragma once

#include <optional>

#include "io/config/settings.h"
#include "models/config.h"
#include "models/data/split.h"
#include "models/segmentation/labels.h"
#include "models/segmentation/scan.h"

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
  fs::path splits = {};                    // overrides the folder's splits_final.json
  std::string orientation = {};            // requested by dataset.json, or empty
};

// Returns "RAS" if this key of an nnU-Net file names a reorienting reader, and otherwise "".
std::string orientation_of_reader(const Json& tree, const std::string& key);

// Lists the cases without opening any volume. Errors in dataset.json are refused at once, and
// unpaired files go to `problems`. The folders are "images" and "labels", followed by `ending`.
Dataset open_dataset(const fs::path& folder, const std::string& ending = "Tr");

// Returns the cases that have both an image and a label, sorted by name. An unpaired file is added
// to `problems`, except that an image with no label goes to `unlabelled` if that is given.
std::vector<CaseFiles> pair_folders(const fs::path& image_folder, const fs::path& label_folder,
                                    std::vector<std::string>& problems,
                                    std::vector<std::string>* unlabelled = nullptr);

// Compares a data set's channels and labels with a model's. Refuses a name that has another number
// in the model. An unknown name only warns, because it may be a synonym.
void check_same_meaning(const Dataset& dataset, const std::vector<std::string>& trained_channels,
                        const LabelScheme& trained_scheme);

// Groups files by case: `scan_0000.nii.gz` and `scan_0001.nii.gz` are two channels of `scan`. A
// stem in `whole_names` is a whole case name, even if it ends in a channel number.
std::vector<CaseFiles> group_channels(const std::vector<fs::path>& files,
                                      const std::vector<std::string>& whole_names = {});

// Makes a safe file name, since dataset.json may name a case anything. The result has no slash and
// is not hidden, and a name that had to change gets a digest so that it stays unique.
std::string as_file_name(const std::string& case_name);

// Refuses a case whose numbered files do not run from 0000 without a gap. Its name may start with
// those of its folders.
void check_channel_numbers(const CaseFiles& files);

// Whether the case is a single file that may stand for `options.lone_channel`: its name has either
// that channel's number or none.
bool may_be_lone_channel(const CaseFiles& files, const ReadOptions& options);

// Refuses a case whose total of `channels` is not what `options` asks for.
void check_channel_count(const CaseFiles& files, int channels, const ReadOptions& options);

// Reads a case's images as they are stored. A refusal lists every error, one on each line.
Volume read_channels(const CaseFiles& files, const ReadOptions& options);
// Reads and conforms a case. A refusal lists the errors of its label too.
Case read_case(const CaseFiles& files, const ReadOptions& options, const LabelScheme& scheme);
// Calls read_case, and prints the case's warnings.
Case read_and_warn(const CaseFiles& files, const ReadOptions& options, const LabelScheme& scheme);
// Refuses a case whose contents differ between two reads in the same run.
[[noreturn]] void refuse_changed_case(const CaseFiles& files);

// Reads the grids of labelled cases from their headers. Unreadable cases are left out.
std::vector<Geometry> grids_of(std::span<const CaseFiles> cases);
// Returns the orientation that over half of the grids have, or else RAS.
std::string majority_orientation(std::span<const Geometry> grids);

// Estimates the peak memory for reading and resampling a case. `voxels` is the count before or
// after resampling, whichever is larger.
size_t case_bytes(int channels, int64_t voxels);
// Returns the largest case_bytes, from the headers and with any resampling to `spacing`. Unreadable
// cases do not count.
size_t largest_case_bytes(std::span<const CaseFiles> cases, std::optional<double> spacing = {});
// Returns how many cases of `bytes` each may be prepared at once within the budget.
int case_threads(size_t bytes, const HostBudget& budget);

}  // namespace ingot::segmentation
