// All the figures of a model's detections on labelled frames.
#pragma once

#include "models/monouni/coco_precision.h"
#include "models/monouni/dataset.h"
#include "models/monouni/kitti_precision.h"

namespace ingot::monouni {

struct MetricOptions {
  MetricOptions(const Settings& settings, const Classes& classes);

  std::vector<int> kinds;
  Recalls recalls;
  std::optional<fs::path> masks;  // empty for none, and nothing for the data's own
};

class Scorer {
 public:
  // Reads the masks of the cameras' regions of interest, where there are any.
  Scorer(const Dataset& dataset, Classes classes, MetricOptions options);

  // `found` has a list for each of the data set's scored frames. What a mask hides is dropped.
  std::vector<JudgedFrame> judge(std::vector<std::vector<RoadObject>> found) const;

  // In 3D, of moderate objects at the strictest overlap, for cars or else the first class that has
  // any.
  Matching headline(std::span<const JudgedFrame> frames) const;
  Json coco(std::span<const JudgedFrame> frames) const {
    return coco_figures(frames, options_.kinds, options_.recalls);
  }
  // Warns of classes with too few truths to reach 100.
  Json figures(std::span<const JudgedFrame> frames) const;

 private:
  struct Mask {
    int width, height;
    std::vector<bool> white;
  };

  void read_masks(const fs::path& folder);
  Json figures_of_class(std::span<const JudgedFrame> frames, int kind) const;

  std::span<const Frame> frames_;
  Classes classes_;
  MetricOptions options_;
  std::map<std::string, Mask> masks_;  // by focal length
};

}  // namespace ingot::monouni
