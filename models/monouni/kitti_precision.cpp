#include <functional>
#include <numeric>
#include <set>

#include "models/monouni/scores.h"

namespace ingot::monouni {
namespace {

using GroundPoint = std::array<double, 2>;  // x and z
using Polygon = std::vector<GroundPoint>;

// Returns the box's corners on the ground, anticlockwise when z points up the page.
Polygon footprint(const RoadObject& object) {
  const double cosine = std::cos(double{object.yaw});
  const double sine = std::sin(double{object.yaw});
  Polygon corners;
  for (const auto& [along, across] :
       {GroundPoint{1, 1}, GroundPoint{-1, 1}, GroundPoint{-1, -1}, GroundPoint{1, -1}}) {
    const double x = along * object.length / 2;
    const double z = across * object.width / 2;
    corners.push_back(
        {object.foot.x + cosine * x + sine * z, object.foot.z - sine * x + cosine * z});
  }
  return corners;
}

// Twice the area of a triangle, which is positive if `p` is to the left of the line from a to b.
double side_of(const GroundPoint& a, const GroundPoint& b, const GroundPoint& p) {
  return (b[0] - a[0]) * (p[1] - a[1]) - (b[1] - a[1]) * (p[0] - a[0]);
}

Polygon part_left_of(const Polygon& polygon, const GroundPoint& a, const GroundPoint& b) {
  Polygon part;
  for (size_t i = 0; i < polygon.size(); ++i) {
    const GroundPoint& from = polygon[i];
    const GroundPoint& to = polygon[(i + 1) % polygon.size()];
    const double before = side_of(a, b, from);
    const double after = side_of(a, b, to);
    if (before >= 0) part.push_back(from);
    if ((before >= 0) == (after >= 0)) continue;
    const double share = before / (before - after);
    part.push_back({std::lerp(from[0], to[0], share), std::lerp(from[1], to[1], share)});
  }
  return part;
}

double footprint_overlap(const RoadObject& a, const RoadObject& b) {
  const double reach = (a.length + a.width + b.length + b.width) / 2;
  if (!(std::abs(a.foot.x - b.foot.x) < reach && std::abs(a.foot.z - b.foot.z) < reach)) return 0;
  Polygon shared = footprint(a);
  const Polygon other = footprint(b);
  for (size_t i = 0; i < other.size(); ++i)
    shared = part_left_of(shared, other[i], other[(i + 1) % other.size()]);
  double area = 0;
  for (size_t i = 2; i < shared.size(); ++i)
    area += side_of(shared[0], shared[i - 1], shared[i]) / 2;
  return area;
}

double iou(double shared, double a, double b) {
  return shared > 0 && a > 0 && b > 0 ? shared / (a + b - shared) : 0;
}

struct MatchCounts {
  double true_positives = 0, false_positives = 0, similarity = 0;
};

// Matches one frame's detections to its ground truth. It keeps only the pairs that overlap enough.
class FrameMatcher {
 public:
  FrameMatcher(const EvalFrame& frame, const Matching& matching) {
    for (const RoadObject& detection : frame.detections) {
      const bool ignored = std::abs(detection.box.height()) < matching.difficulty.height;
      if (!ignored && detection.class_id != matching.class_id) continue;
      const bool excused =
          matching.space == Space::image &&
          std::ranges::any_of(frame.unlabelled, [&](const Rectangle& part) {
            return detection.box.area() > 0 &&
                   detection.box.area_inside(part) > matching.overlap * detection.box.area();
          });
      entries_.push_back({&detection, ignored, excused});
    }
    for (const RoadObject& truth : frame.ground_truth) {
      if (truth.class_id != matching.class_id) continue;
      GroundTruth own{&truth, !matching.difficulty.counts(truth), {}};
      for (size_t i = 0; i < entries_.size(); ++i) {
        const double value = overlap(matching.space, truth, *entries_[i].detection);
        if (value > matching.overlap) own.candidates.push_back({i, value});
      }
      if (!own.candidates.empty()) ground_truth_.push_back(std::move(own));
    }
  }

  void add_scores_of_hits(std::vector<float>& scores) const {
    match(
        -INFINITY,
        [&](const Candidate& candidate) {
          return double{entries_[candidate.entry].detection->score};
        },
        [&](const RoadObject& /*truth*/, const RoadObject& detection) {
          scores.push_back(detection.score);
        });
  }

  // Returns the scores at which the counts can change, in falling order.
  std::set<float, std::greater<>> scores() const {
    std::set<float, std::greater<>> all;
    for (const Entry& entry : entries_) all.insert(entry.detection->score);
    return all;
  }

  void add_counts(float threshold, MatchCounts& counts) const {
    const std::vector<bool> taken = match(
        threshold,
        [&](const Candidate& candidate) {
          return entries_[candidate.entry].ignored ? 0 : candidate.overlap;
        },
        [&](const RoadObject& truth, const RoadObject& detection) {
          counts.true_positives += 1;
          counts.similarity += (1 + std::cos(truth.alpha - detection.alpha)) / 2;
        });
    for (size_t i = 0; i < entries_.size(); ++i) {
      const Entry& entry = entries_[i];
      counts.false_positives +=
          !taken[i] && !entry.ignored && !entry.excused && entry.detection->score >= threshold;
    }
  }

 private:
  struct Entry {
    const RoadObject* detection;
    bool ignored;  // it is too small for this difficulty
    bool excused;  // it lies in a DontCare region, and so is no false positive
  };
  struct Candidate {
    size_t entry;
    double overlap;
  };
  struct GroundTruth {
    const RoadObject* object;
    bool ignored;
    std::vector<Candidate> candidates;
  };

  // Each ground-truth object takes the first unmatched candidate of the highest priority. Returns
  // which detections were taken.
  std::vector<bool> match(
      float threshold, const std::function<double(const Candidate&)>& priority,
      const std::function<void(const RoadObject&, const RoadObject&)>& hit) const {
    std::vector<bool> taken(entries_.size());
    for (const GroundTruth& truth : ground_truth_) {
      const Candidate* best = nullptr;
      for (const Candidate& candidate : truth.candidates) {
        if (taken[candidate.entry] || entries_[candidate.entry].detection->score < threshold)
          continue;
        if (!best || priority(candidate) > priority(*best)) best = &candidate;
      }
      if (!best) continue;
      taken[best->entry] = true;
      if (!truth.ignored && !entries_[best->entry].ignored)
        hit(*truth.object, *entries_[best->entry].detection);
    }
    return taken;
  }

  std::vector<Entry> entries_;
  std::vector<GroundTruth> ground_truth_;
};

// Returns the score thresholds whose recalls lie nearest to each of the recall points.
std::vector<float> score_thresholds(std::vector<float> scores, double counted) {
  std::ranges::sort(scores, std::greater<>());
  std::vector<float> thresholds;
  double goal = 0;
  for (size_t rank = 1; rank <= scores.size(); ++rank) {
    if (rank < scores.size() && double(rank + 1) / counted - goal < goal - double(rank) / counted)
      continue;
    thresholds.push_back(scores[rank - 1]);
    goal += 1.0 / kRecallPoints;
  }
  return thresholds;
}

// `counts` has an entry for each of score_thresholds.
Precision interpolated_average(std::span<const MatchCounts> counts) {
  Precision best{};
  Precision sum{};
  for (auto point = std::min<int64_t>(std::ssize(counts) - 1, kRecallPoints); point > 0; --point) {
    const auto& [true_positives, false_positives, similarity] = counts[point];
    const double positives = std::max(true_positives + false_positives, 1.0);
    sum.average += best.average = std::max(best.average, true_positives / positives);
    sum.orientation += best.orientation = std::max(best.orientation, similarity / positives);
  }
  return {100 * sum.average / kRecallPoints, 100 * sum.orientation / kRecallPoints};
}

// What one frame gains as the threshold falls to `score`.
struct CountStep {
  float score;
  size_t frame;
  int hits;  // see add_scores_of_hits
  double true_positives, false_positives;
};

}  // namespace

double overlap(Space space, const RoadObject& a, const RoadObject& b) {
  if (space == Space::image) return iou(a.box.area_inside(b.box), a.box.area(), b.box.area());
  const double ground_a = double{a.length} * a.width;
  const double ground_b = double{b.length} * b.width;
  if (space == Space::from_above) return iou(footprint_overlap(a, b), ground_a, ground_b);
  const double height =
      std::min(a.foot.y, b.foot.y) - std::max(a.foot.y - a.height, b.foot.y - b.height);
  return iou(footprint_overlap(a, b) * std::max(height, 0.0), ground_a * a.height,
             ground_b * b.height);
}

int counted_ground_truth(std::span<const EvalFrame> frames, int class_id,
                         const Difficulty& difficulty) {
  int count = 0;
  for (const EvalFrame& frame : frames) {
    for (const RoadObject& truth : frame.ground_truth)
      count += truth.class_id == class_id && difficulty.counts(truth);
  }
  return count;
}

Precision kitti_precision(std::span<const EvalFrame> frames, const Matching& matching) {
  const int counted = counted_ground_truth(frames, matching.class_id, matching.difficulty);
  if (counted == 0) return {NAN, NAN};
  std::vector<FrameMatcher> matchers;
  std::vector<float> scores;
  for (const EvalFrame& frame : frames)
    matchers.emplace_back(frame, matching).add_scores_of_hits(scores);
  std::vector<MatchCounts> counts;
  for (const float threshold : score_thresholds(std::move(scores), counted)) {
    MatchCounts& sum = counts.emplace_back();
    for (const FrameMatcher& matcher : matchers) matcher.add_counts(threshold, sum);
  }
  return interpolated_average(counts);
}

// Each frame is matched here once for each of its scores, so that a resample only has to add up.
Statistic resampled_precision(std::span<const EvalFrame> frames, const Matching& matching) {
  std::vector<int> counted;
  std::vector<CountStep> steps;
  for (size_t i = 0; i < frames.size(); ++i) {
    counted.push_back(
        counted_ground_truth(frames.subspan(i, 1), matching.class_id, matching.difficulty));
    const FrameMatcher matcher(frames[i], matching);
    std::vector<float> hits;
    matcher.add_scores_of_hits(hits);
    MatchCounts before;
    for (const float score : matcher.scores()) {
      MatchCounts now;
      matcher.add_counts(score, now);
      steps.push_back({score, i, int(std::ranges::count(hits, score)),
                       now.true_positives - before.true_positives,
                       now.false_positives - before.false_positives});
      before = now;
    }
  }
  std::ranges::stable_sort(steps, std::greater<>(), &CountStep::score);
  return [counted, steps](std::span<const int> draws) -> double {
    const double objects = std::inner_product(draws.begin(), draws.end(), counted.begin(), 0.0);
    if (objects == 0) return NAN;
    std::vector<float> scores;
    for (const CountStep& step : steps)
      scores.insert(scores.end(), size_t(step.hits) * draws[step.frame], step.score);
    std::vector<MatchCounts> counts;
    MatchCounts sum;
    for (auto step = steps.begin(); const float threshold : score_thresholds(scores, objects)) {
      for (; step != steps.end() && step->score >= threshold; ++step) {
        sum.true_positives += draws[step->frame] * step->true_positives;
        sum.false_positives += draws[step->frame] * step->false_positives;
      }
      counts.push_back(sum);
    }
    return interpolated_average(counts).average;
  };
}

}  // namespace ingot::monouni
