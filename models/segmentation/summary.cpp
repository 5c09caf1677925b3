// nnU-Net's summary.json, and its search for post-processing. See scoring.h.
#include "io/console.h"
#include "kernels/core/heartbeat.h"
#include "models/run_files.h"
#include "models/segmentation/label_file.h"
#include "models/segmentation/mask_jobs.h"
#include "models/segmentation/scoring.h"

namespace ingot::segmentation {
namespace {

ComponentSteps each_class(const LabelScheme& scheme) {
  ComponentSteps classes;
  for (int output = scheme.targets.first_foreground_output(); output < scheme.targets.outputs();
       ++output)
    classes.push_back(scheme.values_of_output(output));
  return classes;
}

// A label's value, or a region's values as Python prints a tuple.
std::string summary_key(const std::vector<int>& values) {
  return values.size() == 1 ? std::to_string(values[0])
                            : fmt::format("({})", fmt::join(values, ", "));
}

Json metrics_of(const Overlap& o, double voxels) {
  return {{"Dice", o.dice()},
          {"FN", int64_t(o.labelled - o.intersection)},
          {"FP", int64_t(o.predicted - o.intersection)},
          {"IoU", o.iou()},
          {"TN", int64_t(voxels - o.labelled - o.predicted + o.intersection)},
          {"TP", int64_t(o.intersection)},
          {"n_pred", int64_t(o.predicted)},
          {"n_ref", int64_t(o.labelled)}};
}

// Averages each metric over the entries where it is defined.
Json mean_metrics(const Json& all) {
  Json means;
  for (const auto& [name, unused] : all.front().items()) {
    std::vector<double> values;
    for (const Json& one : all) values.push_back(one.at(name));
    means[name] = mean_of_defined(values);
  }
  return means;
}

// Scores the masks after these steps. Each call reads them again, so that memory does not grow with
// their number.
Json summary_after(const ComponentSteps& steps, std::span<const SavedMask> masks,
                   const LabelScheme& scheme) {
  const ComponentSteps classes = each_class(scheme);
  Json cases = Json::array();
  Json by_class = Json::object();
  for (const SavedMask& saved : masks) {
    beat();
    const Volume mask = read_volume(saved.mask);
    LabelFile label(saved.label, scheme);
    // The label was checked against the scan, so only a crop is left to undo.
    const ReadOptions options{1, !label.is_cropped_from(mask.geometry()) || saved.ignores_header};
    const std::vector<int16_t> labelled =
        std::move(label).on_grid(mask.header, saved.mask, options);
    std::vector<uint16_t> values(mask.voxels.begin(), mask.voxels.end());
    keep_largest(values, mask.geometry().size, steps);
    const std::vector<Overlap> overlaps =
        overlaps_of(labelled, predicted_labels(values, scheme), scheme.targets);
    const auto voxels =
        double(std::ssize(labelled) - std::ranges::count(labelled, scheme.targets.ignored_label));
    Json metrics;
    for (size_t c = 0; c < classes.size(); ++c)
      by_class[summary_key(classes[c])].push_back(metrics[summary_key(classes[c])] =
                                                      metrics_of(overlaps[c], voxels));
    cases.push_back({{"metrics", metrics},
                     {"prediction_file", fs::absolute(saved.mask)},
                     {"reference_file", fs::absolute(saved.label)}});
  }
  for (Json& metrics : by_class) metrics = mean_metrics(metrics);
  return {
      {"foreground_mean", mean_metrics(by_class)}, {"mean", by_class}, {"metric_per_case", cases}};
}

// nnU-Net's greedy search: it tries keeping the largest component of the whole foreground, and then
// of each class.
class PostprocessingSearch {
 public:
  PostprocessingSearch(std::span<const SavedMask> masks, const LabelScheme& scheme, Json summary)
      : masks_(masks), scheme_(scheme), classes_(each_class(scheme)), best_(std::move(summary)) {
    try_foreground();
    if (classes_.size() == 1) return;
    if (!scheme.targets.regions) {
      try_classes(classes_);
      return;
    }
    for (const std::vector<int>& region : classes_) try_classes({region});  // regions may overlap
  }

  const ComponentSteps& steps() const { return steps_; }
  const Json& summary() const { return best_; }

 private:
  static double dice(const Json& summary, const std::vector<int>& values) {
    return summary.at("mean").at(summary_key(values)).at("Dice");
  }
  Json trial(const ComponentSteps& more) const {
    ComponentSteps steps = steps_;
    steps.insert(steps.end(), more.begin(), more.end());
    return summary_after(steps, masks_, scheme_);
  }

  // This step is kept only if it raises the mean Dice and lowers no class's.
  void try_foreground() {
    Json after = trial({foreground_values(scheme_)});
    if (after["foreground_mean"]["Dice"].get<double>() >
            best_["foreground_mean"]["Dice"].get<double>() &&
        std::ranges::none_of(classes_,
                             [&](const auto& c) { return dice(after, c) < dice(best_, c); })) {
      steps_ = {foreground_values(scheme_)};
      best_ = std::move(after);
    }
  }
  // The candidates share no label value, so one trial judges all of them independently.
  void try_classes(ComponentSteps candidates) {
    const Json after = trial(candidates);
    std::erase_if(candidates, [&](const auto& c) { return !(dice(after, c) > dice(best_, c)); });
    if (candidates.empty()) return;
    best_ = trial(candidates);
    steps_.insert(steps_.end(), candidates.begin(), candidates.end());
  }

  std::span<const SavedMask> masks_;
  const LabelScheme& scheme_;
  ComponentSteps classes_, steps_;
  Json best_;
};

Json means_in(Json summary) {
  summary.erase("metric_per_case");
  return summary;
}

}  // namespace

ComponentSteps write_summaries(const fs::path& folder, std::span<const SavedMask> masks,
                               const LabelScheme& scheme, const ComponentSteps& applied) {
  const Json summary = summary_after({}, masks, scheme);
  write_file(folder / kSummaryFile, {to_json_text(summary, 4), "\n"});

  const PostprocessingSearch chosen(masks, scheme, summary);
  ComponentSteps steps = applied;
  steps.insert(steps.end(), chosen.steps().begin(), chosen.steps().end());
  Json choice{{"input_folder", means_in(summary)}, {"postprocessed", means_in(chosen.summary())}};
  choice.update(postprocessing_tree(steps));
  write_file(folder / kPostprocessingFile, {to_json_text(choice, 4), "\n"});
  const double before = summary["foreground_mean"]["Dice"];
  const double after = chosen.summary()["foreground_mean"]["Dice"];
  if (after - before >= 1e-4) {
    note(
        "keeping largest components would raise the mean Dice from {:.4f} to {:.4f}. To do so, "
        "predict with --config {}",
        before, after, shell_word(folder / kPostprocessingFile));
  }
  return steps;
}

void discard_summaries(const fs::path& folder) {
  const fs::path file = folder / kSummaryFile;
  if (!fs::exists(file)) return;
  Json summary = parse_json(read_file(file, size_t{1} << 30), file);
  discard(folder / kPostprocessingFile);
  for (const Json& scored : summary["metric_per_case"]) {
    const fs::path mask = folder / fs::path(scored.at("prediction_file")).filename();
    discard_probabilities(mask);
    discard(mask);
  }
  discard(file);
}

}  // namespace ingot::segmentation
