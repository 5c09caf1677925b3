#include "models/segmentation/scoring.h"

#include "io/console.h"

namespace ingot::segmentation {
namespace {

constexpr size_t kShownAtEachEnd = 3;

// For each label, the foreground classes that it belongs to.
std::vector<std::vector<int>> classes_by_label(const Targets& targets) {
  std::vector<std::vector<int>> classes(targets.label_count);
  for (int output = targets.first_foreground_output(); output < targets.outputs(); ++output) {
    for (const int label : targets.labels_of_output[output]) {
      classes[label].push_back(output - targets.first_foreground_output());
    }
  }
  return classes;
}

// Averages each metric over the entries where it is defined.
FlareScores mean_of(const std::vector<FlareScores>& scores) {
  const auto mean = [&](double FlareScores::* metric) {
    std::vector<double> values;
    std::ranges::transform(scores, std::back_inserter(values), metric);
    return mean_of_defined(values);
  };
  return {mean(&FlareScores::dice), mean(&FlareScores::nsd), mean(&FlareScores::hd95)};
}

Json with_flare(Json metrics, const FlareScores& scores) {
  metrics.update({{"flare_dice", scores.dice}, {"nsd", scores.nsd}, {"hd95", scores.hd95}});
  return metrics;
}

}  // namespace

void score_cases(const Dataset& dataset, Subset split, const std::vector<std::string>& validation,
                 const std::function<Case(const CaseFiles&)>& read,
                 const std::function<void(const std::string& name, const Case&)>& score) {
  if (dataset.cases.empty()) refuse_problems(dataset.folder, dataset.problems);
  std::ranges::for_each(dataset.problems, warn);  // complete cases are still scored
  std::vector<CaseFiles> cases = dataset.cases;
  if (split == Subset::validation) {
    if (validation.empty())
      refuse("the model was trained with fold=all, so it held no case out. Leave out --split val");
    ValidationFilter filter(validation, "case");
    std::erase_if(cases, [&](const CaseFiles& files) { return !filter.keeps(files.name); });
    filter.check_all_found(dataset.folder);
  }
  std::vector<std::string> problems;
  Progress progress(score ? "scoring case" : "reading case", std::ssize(cases));
  for (const CaseFiles& files : cases) {
    collect_errors(problems, [&] {
      const Case scan = read(files);
      if (!score || !problems.empty()) return;  // after an error, the rest are only checked
      with_context(files.images[0], [&] { score(files.name, scan); });
    });
    progress.advance();
  }
  refuse_problems(dataset.folder, problems);
}

std::vector<int16_t> predicted_labels(std::span<const uint16_t> values, const LabelScheme& scheme) {
  std::vector<int16_t> labels(values.size());
  std::ranges::transform(values, labels.begin(), [&](uint16_t value) {
    return int16_t(value == 0 ? 0 : std::max(scheme.label_of(value), 0));
  });
  return labels;
}

std::vector<Overlap> overlaps_of(std::span<const int16_t> labelled,
                                 std::span<const int16_t> predicted, const Targets& targets) {
  const auto classes = classes_by_label(targets);
  std::vector<Overlap> overlaps(targets.outputs() - targets.first_foreground_output());
  for (size_t i = 0; i < predicted.size(); ++i) {
    if (labelled[i] == targets.ignored_label) continue;
    const std::vector<int>& own = classes[labelled[i]];
    for (const int c : own) ++overlaps[c].labelled;
    for (const int c : classes[predicted[i]]) {
      ++overlaps[c].predicted;
      overlaps[c].intersection += double(std::ranges::count(own, c));
    }
  }
  return overlaps;
}

double mean_of_defined(const std::vector<double>& values) {
  double sum = 0;
  double count = 0;
  for (const double value : values) {
    if (std::isnan(value)) continue;
    sum += value;
    ++count;
  }
  return sum / count;
}

std::string Evaluator::class_name(size_t index) const {
  return scheme_.output_names[index + scheme_.targets.first_foreground_output()];
}

void Evaluator::add(const std::string& name, const Case& scan,
                    std::span<const uint16_t> prediction) {
  const std::vector<int16_t> predicted = predicted_labels(prediction, scheme_);
  Scored scored{name, overlaps_of(scan.labels, predicted, scheme_.targets), 0};
  std::vector<double> dice;
  std::ranges::transform(scored.classes, std::back_inserter(dice), &Overlap::dice);
  scored.dice = mean_of_defined(dice);
  scored.flare =
      flare_scores(scan.labels, predicted, scan.image.geometry(), scheme_, tolerance_mm_);
  if (!std::isnan(scored.dice)) keep_if_notable(scored, scan, predicted);
  cases_.push_back(std::move(scored));
}

void Evaluator::keep_if_notable(const Scored& scored, const Case& scan,
                                std::span<const int16_t> predicted) {
  const auto added = notable_.emplace(scored.dice, Figure{});
  if (notable_.size() > 2 * kShownAtEachEnd) {
    const auto middle = std::next(notable_.begin(), kShownAtEachEnd);
    const bool unremarkable = middle == added;
    notable_.erase(middle);
    if (unremarkable) return;
  }
  // Where regions overlap, the last one shows, as it does in a predicted mask.
  const auto classes = classes_by_label(scheme_.targets);
  const auto colours = [&](std::span<const int16_t> labels) {
    std::vector<int16_t> result(labels.size());
    std::ranges::transform(labels, result.begin(), [&](int16_t label) {
      return int16_t(classes[label].empty() ? 0 : classes[label].back() + 1);
    });
    return result;
  };
  added->second = overlay(fmt::format("{}: Dice {:.3f}", scored.name, scored.dice), scan.image,
                          colours(scan.labels), colours(predicted));
}

Evaluation Evaluator::evaluation() const {
  Json classes = Json::object();
  std::vector<Bar> bars;
  std::vector<double> class_dice;
  std::vector<double> class_iou;
  std::vector<FlareScores> class_flare;
  for (size_t c = 0; c < cases_.at(0).classes.size(); ++c) {
    std::vector<double> dice;
    std::vector<double> iou;
    std::vector<FlareScores> flare;
    for (const Scored& scored : cases_) {
      flare.push_back(scored.flare[c]);
      if (std::isnan(scored.classes[c].dice())) continue;
      dice.push_back(scored.classes[c].dice());
      iou.push_back(scored.classes[c].iou());
    }
    class_dice.push_back(mean_of_defined(dice));
    class_iou.push_back(mean_of_defined(iou));
    const FlareScores surfaces = class_flare.emplace_back(mean_of(flare));
    classes[class_name(c)] = with_flare(
        {{"dice", class_dice.back()}, {"iou", class_iou.back()}, {"cases", dice.size()}}, surfaces);
    classes[class_name(c)]["hd95_cases"] =
        std::ranges::count_if(flare, [](const FlareScores& s) { return !std::isnan(s.hd95); });
    bars.push_back({class_name(c), class_colour(int(c)), class_dice.back(),
                    dice.empty()
                        ? "in no label or prediction"
                        : fmt::format("{:.3f} to {:.3f} over {} of {} cases; NSD {:.3f}{}",
                                      std::ranges::min(dice), std::ranges::max(dice), dice.size(),
                                      cases_.size(), surfaces.nsd,
                                      std::isnan(surfaces.hd95)
                                          ? ""
                                          : fmt::format(", HD95 {:.3g} mm", surfaces.hd95))});
  }

  Json cases = Json::array();
  for (const Scored& scored : cases_) {
    Json by_class = Json::object();
    for (size_t c = 0; c < scored.classes.size(); ++c) {
      const Overlap& o = scored.classes[c];
      by_class[class_name(c)] = with_flare({{"dice", o.dice()},
                                            {"iou", o.iou()},
                                            {"tp", int64_t(o.intersection)},
                                            {"fp", int64_t(o.predicted - o.intersection)},
                                            {"fn", int64_t(o.labelled - o.intersection)}},
                                           scored.flare[c]);
    }
    cases.push_back(
        with_flare({{"name", scored.name}, {"dice", scored.dice}}, mean_of(scored.flare)));
    cases.back()["classes"] = by_class;
  }

  // With no foreground labelled and none predicted, the two agree fully.
  const auto headline = [](const std::vector<double>& by_class) {
    const double mean = mean_of_defined(by_class);
    return std::isnan(mean) ? 1 : mean;
  };
  Evaluation result{with_flare({{"dice", headline(class_dice)}, {"iou", headline(class_iou)}},
                               mean_of(class_flare)),
                    {}};
  result.metrics.update({{"classes", classes}, {"cases", cases}});
  result.report.heading("Dice by class");
  result.report.bars(bars);
  result.report.append(notable_cases());
  return result;
}

Report Evaluator::notable_cases() const {
  Report report;
  std::vector<Figure> rising;
  for (const auto& [dice, figure] : notable_) rising.push_back(figure);
  const auto worst = std::ssize(rising) / 2;
  if (!rising.empty()) {
    report.heading("Best cases");
    report.figures({rising.rbegin(), rising.rend() - worst});
  }
  if (worst > 0) {
    report.heading("Worst cases");
    report.figures({rising.begin(), rising.begin() + worst});
  }
  return report;
}

Json dice_metrics(const std::string& name, std::span<const double> counts,
                  const LabelScheme& scheme) {
  const size_t outputs = scheme.targets.outputs();
  Json metrics{{name, nullptr}};
  std::vector<double> dice;
  for (size_t c = scheme.targets.first_foreground_output(); c < outputs; ++c) {
    const Overlap overlap{counts[c], counts[outputs + c], counts[2 * outputs + c]};
    metrics[name + "/" + scheme.output_names[c]] = dice.emplace_back(overlap.dice());
  }
  metrics[name] = mean_of_defined(dice);
  return metrics;
}

}  // namespace ingot::segmentation
