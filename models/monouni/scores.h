// KITTI's and COCO's average precision of a model's detections on labelled frames.
#pragma once

#include <vector>

#include "io/annotations/camera.h"
#include "io/documents.h"
#include "models/monouni/dataset.h"

namespace ingot::monouni {

// The intersection over union of two objects, as KITTI measures it: with no regard to the pitch.
enum class Space : uint8_t { image, from_above, volume };

double overlap(Space space, const RoadObject& a, const RoadObject& b);

// One frame's part in a score.
struct EvalFrame {
  std::vector<RoadObject> ground_truth, found;
  std::vector<Rectangle> unlabelled = {};
  double pixels = 1;
};

// KITTI's average precision at 40 recall points.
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
  int class_id;
  Space space;
  double overlap;  // which a match must exceed
  Difficulty difficulty;
};

// In percent, and NaN if no truth counts.
struct Precision {
  double average;
  double orientation;  // AOS
};

int counted_ground_truth(std::span<const EvalFrame> frames, int class_id,
                         const Difficulty& difficulty);
Precision kitti_precision(std::span<const EvalFrame> frames, const Matching& matching);

// COCO's mean average precision of 2D boxes, with M-fast's names and sizes.
constexpr const char* kCocoMean = "mAP_0.5_0.95";

// In percent. A class with no truths takes no part, and a figure with no class is NaN.
Json coco_metrics(std::span<const EvalFrame> frames, std::span<const int> class_ids,
                  Recalls recalls);

// All the figures of a model's detections on labelled frames.
class Evaluator {
 public:
  // Reads the masks of the cameras' regions of interest, where there are any.
  Evaluator(const Dataset& dataset, Classes classes, const Config& config);

  // `found` has a list for each of the data set's scored frames. What a mask hides is dropped.
  std::vector<EvalFrame> eval_frames(std::vector<std::vector<RoadObject>> found) const;

  // In 3D, of moderate objects at the strictest overlap, for cars or else the first class that has
  // any.
  Matching headline(std::span<const EvalFrame> frames) const;
  Json coco(std::span<const EvalFrame> frames) const {
    return coco_metrics(frames, class_ids_, recalls_);
  }
  // Warns of classes with too few truths to reach 100.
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
