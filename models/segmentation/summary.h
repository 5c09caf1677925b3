// What nnU-Net writes beside a validation's masks: summary.json, and its choice of post-processing.
#pragma once

#include "models/segmentation/postprocessing.h"

namespace ingot::segmentation {

struct SavedMask {
  fs::path mask, label;
};

constexpr const char* kSummaryFile = "summary.json";
constexpr const char* kPostprocessingFile = "postprocessing.json";

// `applied` are the steps that the masks have had already. The choice starts with them.
void write_summaries(const fs::path& folder, std::span<const SavedMask> masks,
                     const LabelScheme& scheme, const ComponentSteps& applied);

// Removes those two files, and the masks and probabilities that they describe.
void discard_summaries(const fs::path& folder);

}  // namespace ingot::segmentation
