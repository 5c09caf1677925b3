// Scores of masks against labels, as nnU-Net and FLARE22 define them, and the files and pictures
// that report them.
#pragma once

#include "io/config/settings.h"
#include "io/report/report.h"
#include "io/volume/volume.h"
#include "models/family.h"
#include "models/segmentation/dataset.h"
#include "models/segmentation/names.h"
#include "models/segmentation/postprocessing.h"

namespace ingot::segmentation {

// The FLARE22 challenge's rules for scoring a class.
struct FlareScores {
  double dice;
  double nsd;
  double hd95;  // NaN if either mask is empty
};

// One for each foreground output.
std::vector<FlareScores> flare_scores(std::span<const int16_t> labelled,
                                      std::span<const int16_t> predicted, const Geometry& grid,
                                      const LabelScheme& scheme, std::optional<double> tolerance);

// The slice with the most labelled or predicted voxels, drawn once with each mask, with square
// pixels and the way up that radiologists expect. A mask holds 0, or 1 + an index for
// `class_colour`.
Figure overlay(const std::string& caption, const Volume& image, std::span<const int16_t> reference,
               std::span<const int16_t> prediction);

// Dice and IoU as nnU-Net reports them, FLARE's scores, and the report's pages on them.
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
// Returns the mean Dice under `name`, and each class's under "name/class". The counts are laid out
// as overlap_counts gives them for one sample.
Json dice_metrics(const std::string& name, std::span<const double> counts,
                  const LabelScheme& scheme);

// Reads the cases of a split one by one, and hands each to any `score`. Refuses with the faults of
// all.
void score_cases(const Dataset& dataset, Subset split, const std::vector<std::string>& validation,
                 const std::function<Case(const CaseFiles&)>& read,
                 const std::function<void(const std::string& name, const Case&)>& score = {});

class Evaluator {
 public:
  explicit Evaluator(LabelScheme scheme, std::optional<double> tolerance_mm = {})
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

// What nnU-Net writes beside a validation's masks: summary.json, and its choice of post-processing.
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
