// Scores of masks against labels, as nnU-Net and FLARE22 define them, and the files and pictures
// that report them.
#pragma once

#include "io/config/settings.h"
#include "io/report/report.h"
#include "io/volume/volume.h"
#include "models/family.h"
#include "models/segmentation/config.h"
#include "models/segmentation/folds.h"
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
// pixels and in radiological orientation. A mask holds 0, or 1 + an index for `class_colour`, on
// the grid of `scan.image`.
Figure overlay(const std::string& caption, const Case& scan, std::span<const int16_t> reference,
               std::span<const int16_t> prediction);

// Counts of voxels, or of lesions, for one class.
struct Overlap {
  double intersection = 0;
  double predicted = 0;
  double labelled = 0;

  // NaN if both masks are empty.
  double dice() const { return 2 * intersection / (predicted + labelled); }
  double iou() const { return intersection / (predicted + labelled - intersection); }
  double precision() const { return intersection / predicted; }
  double recall() const { return intersection / labelled; }
};

// Counts the overlap of each foreground class, without the ignored voxels.
std::vector<Overlap> overlaps_of(std::span<const int16_t> labelled,
                                 std::span<const int16_t> predicted, const Targets& targets);

// Counts each foreground class's lesions, which are its 26-connected components. `intersection` is
// the most pairs of a labelled and a predicted one with at least this IoU, with none used twice.
std::vector<Overlap> lesion_overlaps(std::span<const int16_t> labelled,
                                     std::span<const int16_t> predicted, const Index3& size,
                                     const Targets& targets, double least_iou);

// Returns the mean of the values that are not NaN, as numpy.nanmean does.
double mean_of_defined(const std::vector<double>& values);
// Returns the mean Dice under `name`, and each class's under "name/class". The counts are laid out
// as overlap_counts gives them for one sample.
Json dice_metrics(const std::string& name, std::span<const double> counts,
                  const LabelScheme& scheme);

// Collects nnU-Net's Dice and IoU, FLARE's metrics and the lesion-wise ones over cases, and builds
// the report's pages.
class Evaluator {
 public:
  Evaluator(LabelScheme scheme, const MetricConfig& config)
      : scheme_(std::move(scheme)), config_(config) {}

  void add(const std::string& name, std::span<const int16_t> labelled,
           std::span<const int16_t> predicted, const Geometry& grid);
  // `prediction` holds label values on the grid of `scan.image`. It is scored on the source's grid,
  // where `predict` puts it.
  void add(const std::string& name, const Case& scan, const std::vector<uint16_t>& prediction);

  // A collective, after which every rank has the cases that any has added, in the selection's
  // order.
  void gather(const ProcessGroup& group, const Selection& selection);

  // Each class is averaged over the cases, and then the classes are averaged.
  Evaluation evaluation(Selection selection) const;
  // Returns overlays of the best and the worst cases.
  Report notable_cases() const;

 private:
  struct Scored {
    std::string name;
    std::vector<Overlap> voxels, lesions;  // these and `flare` have an entry for each class
    std::vector<FlareScores> flare;
    double dice = 0;
  };

  void keep_if_notable(const Scored& scored, const Case& scan, std::span<const int16_t> predicted);
  void prune_notable();
  std::string class_name(size_t index) const;
  Json metrics_of_class(size_t index, const Json& cases) const;
  Json metrics_of_case(const Scored& scored) const;

  LabelScheme scheme_;
  MetricConfig config_;
  std::vector<Scored> cases_;
  std::map<std::pair<double, std::string>, Figure> notable_;  // the best and the worst, by Dice
};

// A data set whose cases a model is scored on. The ranks of a group share them out.
class ScoredData {
 public:
  // `read` may be called on any thread, and must leave the case's warnings unprinted.
  ScoredData(const Dataset& dataset, const VolumeConfig& config,
             std::function<Case(const CaseFiles&)> read, ProcessGroup group = {});

  const ProcessGroup& group() const { return group_; }
  // A collective; see select_cases. A refusal lists the errors of all the cases that had to be
  // read.
  Selection select(std::span<const Provenance> models, Subset split);
  // Visits this rank's share of the cases.
  void for_each(const Selection& selection,
                const std::function<void(const CaseFiles&, const Case&)>& score) const;

 private:
  const Dataset& dataset_;
  std::function<Case(const CaseFiles&)> read_;
  ProcessGroup group_;
  std::vector<CaseId> ids_;
  int threads_;
};

// The defaults of `ingot evaluate --masks`.
Settings mask_settings();
// Scores the masks in one folder against the labels of the same names in another.
Evaluation evaluate_masks(const fs::path& masks, const fs::path& labels, const Settings& settings);

struct SavedMask {
  fs::path mask, label;
  bool ignores_header = false;  // data.ignore_header_mismatch
};

constexpr const char* kSummaryFile = "summary.json";
constexpr const char* kPostprocessingFile = "postprocessing.json";

// Writes what nnU-Net puts beside its validation masks: summary.json, and the post-processing that
// improves Dice. Returns the chosen steps, which start with `applied`: those that the masks have
// had.
ComponentSteps write_summaries(const fs::path& folder, std::span<const SavedMask> masks,
                               const LabelScheme& scheme, const ComponentSteps& applied);

// Removes what write_summaries wrote, and the masks and probabilities that it describes.
void discard_summaries(const fs::path& folder);

}  // namespace ingot::segmentation
