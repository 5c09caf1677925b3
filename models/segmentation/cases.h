// Reads a case's files, and checks that they make sense together.
#pragma once

#include "models/budget.h"
#include "models/segmentation/dataset.h"
#include "models/segmentation/scan.h"

namespace ingot::segmentation {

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
