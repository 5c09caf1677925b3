// Dice and IoU as nnU-Net reports them, FLARE's scores, and the report's pages on them.
#pragma once

#include "models/family.h"
#include "models/segmentation/cases.h"
#include "models/segmentation/flare.h"

namespace ingot::segmentation {

struct Overlap {
  double both = 0;
  double predicted = 0;
  double labelled = 0;

  // NaN if both masks are empty.
  double dice() const { return 2 * both / (predicted + labelled); }
  double iou() const { return both / (predicted + labelled - both); }
};

// Label values as labels. One that is not declared counts as the background.
std::vector<int16_t> predicted_labels(std::span<const uint16_t> values, const LabelScheme& scheme);
// One for each foreground class. Ignored voxels count in none.
std::vector<Overlap> overlaps_of(std::span<const int16_t> labelled,
                                 std::span<const int16_t> predicted, const Targets& targets);

// The mean of those that are not NaN, or NaN.
double mean_of_defined(const std::vector<double>& values);

// Reads the cases of a split one by one, and hands each to any `score`. Refuses with the faults of
// all.
void score_cases(const Dataset& dataset, Subset split, const std::vector<std::string>& held_out,
                 const std::function<Case(const CaseFiles&)>& read,
                 const std::function<void(const std::string& name, const Case&)>& score = {});

class Scoreboard {
 public:
  explicit Scoreboard(LabelScheme scheme, std::optional<double> tolerance_mm = {})
      : scheme_(std::move(scheme)), tolerance_mm_(tolerance_mm) {}

  // `prediction` holds label values, on the grid of `scan.image`.
  void add(const std::string& name, const Case& scan, std::span<const uint16_t> prediction);

  // Each class is averaged over the cases, and then the classes are averaged.
  Evaluation evaluation() const;
  // Pictures of the best and the worst.
  Report notable_cases() const;

 private:
  struct Scored {
    std::string name;
    std::vector<Overlap> classes;
    double dice;
    std::vector<FlareScores> flare = {};
  };

  void keep_if_notable(const Scored& scored, const Case& scan, std::span<const int16_t> predicted);
  std::string class_name(size_t index) const;

  LabelScheme scheme_;
  std::optional<double> tolerance_mm_;
  std::vector<Scored> cases_;
  std::multimap<double, Figure> notable_;  // the best and the worst so far, by Dice
};

}  // namespace ingot::segmentation
