#include <fmt/format.h>

#include <numeric>

#include "models/monouni/scores.h"

namespace ingot::monouni {
namespace {

struct CocoParams {
  double overlap;
  double smallest = -INFINITY, largest = INFINITY;  // areas, as fractions of the frame

  bool covers(const RoadObject& object, const EvalFrame& frame) const {
    const double area = object.box.area() / frame.pixels;
    return area >= smallest && area <= largest;
  }
};

struct Match {
  float score;
  bool is_true_positive;
};

// From the highest score down, each detection takes the unmatched ground-truth object that it
// overlaps most, preferring objects in the size range. A detection is ignored if its match is
// outside that range, or if it has no match and is itself outside it.
void add_matches(std::vector<Match>& matches, const EvalFrame& frame, int class_id,
                 const CocoParams& params) {
  const auto is_other = [&](const RoadObject& object) { return object.class_id != class_id; };
  std::vector<RoadObject> unmatched = frame.ground_truth;
  std::vector<RoadObject> detections = frame.detections;
  std::erase_if(unmatched, is_other);
  std::erase_if(detections, is_other);
  std::ranges::stable_sort(detections, std::greater<>(), &RoadObject::score);
  for (const RoadObject& object : detections) {
    const auto priority = [&](const RoadObject& truth) {
      const double value = overlap(Space::image, truth, object);
      return value < params.overlap ? 0 : value + params.covers(truth, frame);
    };
    const auto best = std::ranges::max_element(unmatched, {}, priority);
    const bool matched = best != unmatched.end() && priority(*best) > 0;
    if (params.covers(matched ? *best : object, frame)) matches.push_back({object.score, matched});
    if (matched) unmatched.erase(best);
  }
}

double area_under_curve(std::vector<Match> matches, int64_t ground_truth, Recalls recalls) {
  std::ranges::stable_sort(matches, std::greater<>(), &Match::score);
  std::vector<double> precisions;  // at each true positive
  for (size_t i = 0; i < matches.size(); ++i) {
    if (matches[i].is_true_positive)
      precisions.push_back(double(precisions.size() + 1) / double(i + 1));
  }
  if (recalls == Recalls::all)
    return std::accumulate(precisions.begin(), precisions.end(), 0.0) / double(ground_truth);
  for (size_t i = precisions.size(); i-- > 1;)
    precisions[i - 1] = std::max(precisions[i - 1], precisions[i]);
  const int64_t parts = recalls == Recalls::eleven ? 10 : 100;
  double sum = 0;
  for (int64_t point = 0; point <= parts; ++point) {
    const int64_t hits = std::max<int64_t>(ceil_div(point * ground_truth, parts), 1);
    if (hits <= std::ssize(precisions)) sum += precisions[hits - 1];
  }
  return sum / double(parts + 1);
}

}  // namespace

Json coco_metrics(std::span<const EvalFrame> frames, std::span<const int> class_ids,
                  Recalls recalls) {
  const auto mean_precision = [&](const CocoParams& params) {
    double sum = 0;
    double classes = 0;
    for (const int class_id : class_ids) {
      std::vector<Match> matches;
      int64_t ground_truth = 0;
      for (const EvalFrame& frame : frames) {
        add_matches(matches, frame, class_id, params);
        ground_truth += std::ranges::count_if(frame.ground_truth, [&](auto& truth) {
          return truth.class_id == class_id && params.covers(truth, frame);
        });
      }
      if (ground_truth == 0) continue;
      sum += area_under_curve(std::move(matches), ground_truth, recalls);
      classes += 1;
    }
    return 100 * sum / classes;
  };
  Json metrics{{kCocoMean, 0}, {"mAP_0.5_0.95_weighted", 0}};
  double plain = 0;
  double weighted = 0;
  for (int percent = 50; percent < 100; percent += 5) {
    const double threshold = percent / 100.0;
    const double value = mean_precision({threshold});
    metrics[fmt::format("mAP_{}", threshold)] = value;
    plain += value;
    weighted += threshold * value;
  }
  metrics[kCocoMean] = plain / 10;
  metrics["mAP_0.5_0.95_weighted"] = weighted / 7.25;  // the sum of the thresholds
  metrics["mAP_small"] = mean_precision({0.5, -INFINITY, 1 / 36.0});
  metrics["mAP_medium"] = mean_precision({0.6, 1 / 36.0, 1 / 9.0});
  metrics["mAP_large"] = mean_precision({0.7, 1 / 9.0});
  return metrics;
}

}  // namespace ingot::monouni
