// Folders of scans and of their labels, as FLARE ships them.
#pragma once

#include "io/config/settings.h"
#include "models/segmentation/dataset.h"

namespace ingot::phtrans {

// `folder` has a dataset.json, or images/ and labels/, or is the images' own beside `data.labels`.
// Where no dataset.json declares the labels, they are `usual`. A `data.labels` that only
// a model has `inherited` gives way to the folder's own. A dataset.json further down, beside the
// images that were found, is read unless `reads_nested` is false, as it is for runs of format 1.
segmentation::Dataset labelled_cases(const fs::path& folder, const Settings& settings,
                                     const segmentation::LabelScheme& usual, bool inherited = false,
                                     bool reads_nested = true);

// Those of `data.pseudo_images` that have a mask in `data.pseudo_labels`, and are not labelled.
std::vector<segmentation::CaseFiles> pseudo_labelled_cases(const Settings& settings,
                                                           segmentation::Dataset& labelled);

}  // namespace ingot::phtrans
