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

template <class T>
Json as_binary(const std::vector<T>& values) {
  const auto* const first = reinterpret_cast<const uint8_t*>(values.data());
  return Json::binary({first, first + values.size() * sizeof(T)});
}

template <class T>
std::vector<T> from_binary(const Json& tree) {
  std::vector<T> values(tree.get_binary().size() / sizeof(T));
  std::ranges::copy(tree.get_binary(), reinterpret_cast<uint8_t*>(values.data()));
  return values;
}

Json lesion_metrics(const Overlap& lesions) {
  Json metrics{{"lesion_precision", lesions.precision()},
               {"lesion_recall", lesions.recall()},
               {"lesion_f1", lesions.dice()}};
  metrics.update(confusion_of(lesions, "lesion_"));
  return metrics;
}

}  // namespace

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
  const std::pair rank{scored.dice, scored.name};
  notable_[rank];
  prune_notable();
  if (!notable_.contains(rank)) return;
  // Where regions overlap, the last one shows, as it does in a predicted mask.
  const auto classes = classes_by_label(scheme_.targets);
  const auto colours = [&](std::span<const int16_t> labels) {
    std::vector<int16_t> result(labels.size());
    std::ranges::transform(labels, result.begin(), [&](int16_t label) {
      return int16_t(classes[label].empty() ? 0 : classes[label].back() + 1);
    });
    return result;
  };
  notable_[rank] = overlay(fmt::format("{}: Dice {:.3f}", scored.name, scored.dice), scan,
                           colours(scan.labels), colours(predicted));
}

void Evaluator::prune_notable() {
  while (notable_.size() > 2 * kShownAtEachEnd)
    notable_.erase(std::next(notable_.begin(), kShownAtEachEnd));
}

void Evaluator::gather(const ProcessGroup& group, const Selection& selection) {
  if (group.size() == 1) return;
  Json own{{"cases", Json::array()}, {"figures", Json::array()}};
  for (const Scored& one : cases_)
    own["cases"].push_back(
        {one.name, as_binary(one.voxels), as_binary(one.lesions), as_binary(one.flare), one.dice});
  for (const auto& [rank, figure] : notable_) {
    Json panels = Json::array();
    for (const auto& [name, picture] : figure.panels)
      panels.push_back({name, picture.width, picture.height, as_binary(picture.pixels)});
    own["figures"].push_back(
        {rank.first, rank.second, figure.caption, figure.detail, figure.sides, panels});
  }

  std::map<std::string, Scored> by_name;
  for (const Json& other : all_gather_json(group, own)) {
    for (const Json& one : other["cases"]) {
      by_name[one[0]] = {one[0], from_binary<Overlap>(one[1]), from_binary<Overlap>(one[2]),
                         from_binary<FlareScores>(one[3]), one[4]};
    }
    for (const Json& one : other["figures"]) {
      Figure figure{one[2], {}, one[3], one[4]};
      for (const Json& panel : one[5])
        figure.panels.emplace_back(panel[0],
                                   Picture{panel[1], panel[2], from_binary<Colour>(panel[3])});
      notable_[{one[0].get<double>(), one[1].get<std::string>()}] = std::move(figure);
    }
  }
  prune_notable();
  cases_.clear();
  for (const CaseId& one : selection.cases) cases_.push_back(std::move(by_name.at(one.name)));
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
  rising.reserve(notable_.size());
  for (const auto& [rank, figure] : notable_) rising.push_back(figure);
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
