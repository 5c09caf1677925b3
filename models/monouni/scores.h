// KITTI's and COCO's average precision of a model's detections on labelled frames.
#pragma once

#include "models/evaluation/evaluation.h"
#include "models/monouni/dataset.h"

namespace ingot::monouni {

// Where overlap is measured: on 2D boxes, in the bird's-eye view or in 3D.
enum class Space : uint8_t { image, from_above, volume };

// Returns the IoU as KITTI measures it, which ignores the pitch of the ground.
double overlap(Space space, const RoadObject& a, const RoadObject& b);

// One frame's inputs to the metrics.
struct EvalFrame {
  std::vector<RoadObject> ground_truth, detections;
  std::vector<Rectangle> unlabelled = {};
  double pixels = 1;
};

// KITTI's average precision is sampled at this many recall points.
constexpr int kRecallPoints = 40;

struct Difficulty {
  const char* name;
  float height;  // in pixels; a ground-truth box must be taller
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
  int class_id;
  Space space;
  double overlap;  // the IoU that a match must exceed
  Difficulty difficulty;
};

// Both are in percent, and are NaN if no ground-truth object counts.
struct Precision {
  double average;
  double orientation;  // average orientation similarity (AOS)
};

int counted_ground_truth(std::span<const EvalFrame> frames, int class_id,
                         const Difficulty& difficulty);
Precision kitti_precision(std::span<const EvalFrame> frames, const Matching& matching);
// Returns that average precision for any resample of the frames.
Statistic resampled_precision(std::span<const EvalFrame> frames, const Matching& matching);

// Returns pairs of IoU thresholds, strictest first: for 2D boxes, and for bird's-eye and 3D boxes.
std::vector<std::array<double, 2>> overlaps_for(const std::string& name);

// The key of the headline value in `coco_metrics`.
constexpr const char* kCocoMean = "mAP_0.5_0.95";

// Returns COCO's mean average precisions of 2D boxes, in percent, with M-fast's keys and size
// ranges. Classes with no ground truth are left out, and a metric with no class left is NaN.
Json coco_metrics(std::span<const EvalFrame> frames, std::span<const int> class_ids,
                  Recalls recalls);

// Computes all the metrics of a model's detections on labelled frames.
class Evaluator {
 public:
  // Reads the masks of the cameras' regions of interest, where there are any.
  Evaluator(const Dataset& dataset, Classes classes, const Config& config);

  // Takes a list of detections for each scored frame. Masked detections are dropped.
  std::vector<EvalFrame> eval_frames(std::vector<std::vector<RoadObject>> detections) const;

  // Returns the matching for the headline AP: in 3D, on moderate objects, at the strictest IoU. The
  // class is car, or else the first class that has such objects.
  Matching headline(std::span<const EvalFrame> frames) const;
  Json coco(std::span<const EvalFrame> frames) const {
    return coco_metrics(frames, class_ids_, recalls_);
  }
  // Warns of classes that have too few ground-truth objects for an AP of 100.
  Json metrics(std::span<const EvalFrame> frames) const;

 private:
  struct Mask {
    int width, height;
    std::vector<bool> white;
  };

  void read_masks(const fs::path& folder);
  Json metrics_of_class(std::span<const EvalFrame> frames, int class_id) const;

  std::span<const Frame> frames_;
  Classes classes_;
  std::vector<int> class_ids_;  // the classes that are scored
  Recalls recalls_;
  std::map<std::string, Mask> masks_;  // by focal length
};

}  // namespace ingot::monouni
