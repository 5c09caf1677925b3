// KITTI's average precision at 40 recall points.
#pragma once

#include "models/monouni/overlaps.h"

namespace ingot::monouni {

constexpr int kRecallPoints = 40;

struct Difficulty {
  const char* name;
  float height;  // in pixels, which a truth must exceed
  float occlusion, truncation;

  bool counts(const RoadObject& truth) const {
    return truth.box.height() > height && truth.occlusion <= occlusion &&
           truth.truncation <= truncation;
  }
};

constexpr Difficulty kEasy{"easy", 40, 0, 0.15F};
constexpr Difficulty kModerate{"moderate", 25, 1, 0.3F};
constexpr Difficulty kHard{"hard", 25, 2, 0.5F};

struct Matching {
  int kind;
  Space space;
  double overlap;  // which a match must exceed
  Difficulty difficulty;
};

// In percent, and NaN if no truth counts.
struct Precision {
  double average;
  double orientation;  // AOS
};

int counted_truths(std::span<const JudgedFrame> frames, int kind, const Difficulty& difficulty);
Precision kitti_precision(std::span<const JudgedFrame> frames, const Matching& matching);

}  // namespace ingot::monouni
