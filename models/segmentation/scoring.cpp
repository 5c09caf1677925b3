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

// Averages one metric over the objects in which it is defined.
double mean_over(const Json& objects, const char* metric) {
  std::vector<double> values;
  for (const Json& one : objects) values.push_back(one.at(metric));
  return mean_of_defined(values);
}

Json means_over(const Json& objects, std::initializer_list<const char*> metrics) {
  Json means;
  for (const char* metric : metrics) means[metric] = mean_over(objects, metric);
  return means;
}

// Returns the true positives, the false positives and the false negatives.
Json confusion_of(const Overlap& o, const std::string& prefix) {
  return {{prefix + "tp", int64_t(o.intersection)},
          {prefix + "fp", int64_t(o.predicted - o.intersection)},
          {prefix + "fn", int64_t(o.labelled - o.intersection)}};
}

Json lesion_metrics(const Overlap& lesions) {
  Json metrics{{"lesion_precision", lesions.precision()},
               {"lesion_recall", lesions.recall()},
               {"lesion_f1", lesions.dice()}};
  metrics.update(confusion_of(lesions, "lesion_"));
  return metrics;
}

}  // namespace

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

void Evaluator::add(const std::string& name, std::span<const int16_t> labelled,
                    std::span<const int16_t> predicted, const Geometry& grid) {
  Scored scored{
      name, overlaps_of(labelled, predicted, scheme_.targets),
      lesion_overlaps(labelled, predicted, grid.size, scheme_.targets, config_.lesion_iou),
      flare_scores(labelled, predicted, grid, scheme_, config_.tolerance_mm)};
  std::vector<double> dice;
  std::ranges::transform(scored.voxels, std::back_inserter(dice), &Overlap::dice);
  scored.dice = mean_of_defined(dice);
  cases_.push_back(std::move(scored));
}

void Evaluator::add(const std::string& name, const Case& scan,
                    const std::vector<uint16_t>& prediction) {
  const std::vector<int16_t> on_source =
      predicted_labels(on_source_grid(prediction, scan), scheme_);
  add(name, source_labels(scan), on_source, scan.source.geometry);
  if (!std::isnan(cases_.back().dice))
    keep_if_notable(cases_.back(), scan, predicted_labels(prediction, scheme_));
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
  added->second = overlay(fmt::format("{}: Dice {:.3f}", scored.name, scored.dice), scan,
                          colours(scan.labels), colours(predicted));
}

Json Evaluator::metrics_of_case(const Scored& scored) const {
  Json classes = Json::object();
  for (size_t c = 0; c < scored.voxels.size(); ++c) {
    const auto& [flare_dice, nsd, hd95] = scored.flare[c];
    Json own{{"dice", scored.voxels[c].dice()}, {"iou", scored.voxels[c].iou()}};
    own.update(confusion_of(scored.voxels[c], ""));
    own.update({{"flare_dice", flare_dice}, {"nsd", nsd}, {"hd95", hd95}});
    own.update(lesion_metrics(scored.lesions[c]));
    classes[class_name(c)] = std::move(own);
  }
  Json metrics{{"name", scored.name}};
  metrics.update(means_over(classes, {"dice", "flare_dice", "nsd", "hd95", "lesion_f1"}));
  metrics["classes"] = std::move(classes);
  return metrics;
}

// Lesions are pooled over the cases, since most cases have too few for a ratio.
Json Evaluator::metrics_of_class(size_t index, const Json& cases) const {
  Json scores = Json::array();
  for (const Json& one : cases) scores.push_back(one.at("classes").at(class_name(index)));
  const auto defined = [&](const char* metric) {
    return std::ranges::count_if(
        scores, [&](const Json& one) { return !std::isnan(one.at(metric).get<double>()); });
  };
  Overlap lesions;
  for (const Scored& scored : cases_) {
    const Overlap& own = scored.lesions[index];
    lesions = {lesions.intersection + own.intersection, lesions.predicted + own.predicted,
               lesions.labelled + own.labelled};
  }
  Json metrics = means_over(scores, {"dice", "iou", "flare_dice", "nsd", "hd95"});
  metrics.update({{"cases", defined("dice")}, {"hd95_cases", defined("hd95")}});
  metrics.update(lesion_metrics(lesions));
  return metrics;
}

Evaluation Evaluator::evaluation(Selection selection) const {
  Json cases = Json::array();
  for (const Scored& scored : cases_) cases.push_back(metrics_of_case(scored));

  Evaluation result{.metrics = {}, .selection = std::move(selection)};
  Json classes = Json::object();
  std::vector<Bar> bars;
  std::vector<std::vector<double>> dice_by_class(cases_.at(0).voxels.size());
  for (size_t c = 0; c < dice_by_class.size(); ++c) {
    const Json& own = classes[class_name(c)] = metrics_of_class(c, cases);
    Json& row = result.class_rows.emplace_back(Json{{"class", class_name(c)}});
    for (const char* key :
         {"cases", "dice", "iou", "nsd", "hd95", "lesion_precision", "lesion_recall", "lesion_f1"})
      row[key] = own.at(key);
    for (const Scored& scored : cases_) dice_by_class[c].push_back(scored.voxels[c].dice());
    std::vector<double> dice = dice_by_class[c];
    std::erase_if(dice, [](double value) { return std::isnan(value); });
    bars.push_back(
        {class_name(c), class_colour(int(c)), own.at("dice"),
         dice.empty() ? "in no label or prediction"
                      : fmt::format("{:.3f} to {:.3f} over {} of {} cases", std::ranges::min(dice),
                                    std::ranges::max(dice), dice.size(), cases_.size())});
  }

  result.metrics = means_over(classes, {"dice", "iou", "flare_dice", "nsd", "hd95",
                                        "lesion_precision", "lesion_recall", "lesion_f1"});
  // FLARE gives 1 to two empty masks, which must not pass for a score of the whole set.
  if (std::isnan(result.metrics["dice"].get<double>()))
    result.metrics.update({{"flare_dice", NAN}, {"nsd", NAN}});
  result.metrics.update({{"classes", classes}, {"cases", cases}});
  result.statistic = [dice_by_class](std::span<const int> draws) {
    std::vector<double> means;
    means.reserve(dice_by_class.size());
    for (const std::vector<double>& dice : dice_by_class)
      means.push_back(resampled_mean(dice, draws));
    return mean_of_defined(means);
  };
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
