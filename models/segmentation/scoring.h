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

// The FLARE22 challenge's metrics for one class.
struct FlareScores {
  double dice;
  double nsd;
  double hd95;  // NaN if either mask is empty
};

// Scores each foreground output. Without a `tolerance` in mm, each organ has its own.
std::vector<FlareScores> flare_scores(std::span<const int16_t> labelled,
                                      std::span<const int16_t> predicted, const Geometry& grid,
                                      const LabelScheme& scheme, std::optional<double> tolerance);

// Draws the slice with the most labelled or predicted voxels once with each mask, with square
// pixels and in radiological orientation. A mask holds 0, or 1 + an index for `class_colour`.
Figure overlay(const std::string& caption, const Volume& image, std::span<const int16_t> reference,
               std::span<const int16_t> prediction);

// Voxel counts for one class.
struct Overlap {
  double intersection = 0;
  double predicted = 0;
  double labelled = 0;

  // NaN if both masks are empty.
  double dice() const { return 2 * intersection / (predicted + labelled); }
  double iou() const { return intersection / (predicted + labelled - intersection); }
};

// Converts label values to labels. An undeclared value counts as background.
std::vector<int16_t> predicted_labels(std::span<const uint16_t> values, const LabelScheme& scheme);
// Counts the overlap of each foreground class, without the ignored voxels.
std::vector<Overlap> overlaps_of(std::span<const int16_t> labelled,
                                 std::span<const int16_t> predicted, const Targets& targets);

// Returns the mean of the values that are not NaN, as numpy.nanmean does.
double mean_of_defined(const std::vector<double>& values);
// Returns the mean Dice under `name`, and each class's under "name/class". The counts are laid out
// as overlap_counts gives them for one sample.
Json dice_metrics(const std::string& name, std::span<const double> counts,
                  const LabelScheme& scheme);

// Reads the cases of a split one by one, and passes each to `score` if that is given. A refusal
// lists the errors of all cases.
void score_cases(const Dataset& dataset, Subset split, const std::vector<std::string>& validation,
                 const std::function<Case(const CaseFiles&)>& read,
                 const std::function<void(const std::string& name, const Case&)>& score = {});

// Collects nnU-Net's Dice and IoU and FLARE's metrics over cases, and builds the report's pages.
class Evaluator {
 public:
  explicit Evaluator(LabelScheme scheme, std::optional<double> tolerance_mm = {})
      : scheme_(std::move(scheme)), tolerance_mm_(tolerance_mm) {}

  // `prediction` holds label values, on the grid of `scan.image`.
  void add(const std::string& name, const Case& scan, std::span<const uint16_t> prediction);

  // Each class is averaged over the cases, and then the classes are averaged.
  Evaluation evaluation() const;
  // Returns overlays of the best and the worst cases.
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

struct SavedMask {
  fs::path mask, label;
};

constexpr const char* kSummaryFile = "summary.json";
constexpr const char* kPostprocessingFile = "postprocessing.json";

// Writes what nnU-Net puts beside its validation masks: summary.json, and the post-processing that
// improves Dice. The chosen steps start with `applied`, which the masks have already had.
void write_summaries(const fs::path& folder, std::span<const SavedMask> masks,
                     const LabelScheme& scheme, const ComponentSteps& applied);

// Removes what write_summaries wrote, and the masks and probabilities that it describes.
void discard_summaries(const fs::path& folder);

}  // namespace ingot::segmentation
