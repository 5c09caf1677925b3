// COCO's mean average precision of 2D boxes, with M-fast's names and sizes.
#pragma once

#include "io/documents.h"
#include "models/monouni/overlaps.h"

namespace ingot::monouni {

enum class Recalls : uint8_t { hundred_and_one, eleven, all };

constexpr const char* kCocoMean = "mAP_0.5_0.95";

// In percent. A class with no truths takes no part, and a figure with no class is NaN.
Json coco_figures(std::span<const JudgedFrame> frames, std::span<const int> kinds, Recalls recalls);

}  // namespace ingot::monouni
