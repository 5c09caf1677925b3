#include <functional>

#include "models/monouni/scores.h"

namespace ingot::monouni {
namespace {

using Spot = std::array<double, 2>;  // x and z
using Polygon = std::vector<Spot>;

// Anticlockwise, with z up.
Polygon footprint(const RoadObject& object) {
  const double cosine = std::cos(double{object.yaw});
  const double sine = std::sin(double{object.yaw});
  Polygon corners;
  for (const auto& [along, across] : {Spot{1, 1}, Spot{-1, 1}, Spot{-1, -1}, Spot{1, -1}}) {
    const double x = along * object.length / 2;
    const double z = across * object.width / 2;
    corners.push_back(
        {object.foot.x + cosine * x + sine * z, object.foot.z - sine * x + cosine * z});
  }
  return corners;
}

// Twice the area of a triangle, which is positive if `p` is to the left of the line from a to b.
double side_of(const Spot& a, const Spot& b, const Spot& p) {
  return (b[0] - a[0]) * (p[1] - a[1]) - (b[1] - a[1]) * (p[0] - a[0]);
}

Polygon part_left_of(const Polygon& polygon, const Spot& a, const Spot& b) {
  Polygon part;
  for (size_t i = 0; i < polygon.size(); ++i) {
    const Spot& from = polygon[i];
    const Spot& to = polygon[(i + 1) % polygon.size()];
    const double before = side_of(a, b, from);
    const double after = side_of(a, b, to);
    if (before >= 0) part.push_back(from);
    if ((before >= 0) == (after >= 0)) continue;
    const double share = before / (before - after);
    part.push_back({std::lerp(from[0], to[0], share), std::lerp(from[1], to[1], share)});
  }
  return part;
}

double shared_ground(const RoadObject& a, const RoadObject& b) {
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

double over_union(double shared, double a, double b) {
  return shared > 0 && a > 0 && b > 0 ? shared / (a + b - shared) : 0;
}

struct MatchCounts {
  double hits = 0, misfires = 0, similarity = 0;
};

// One frame, with only the pairs that overlap enough.
class FrameMatcher {
 public:
  FrameMatcher(const EvalFrame& frame, const Matching& matching) {
    for (const RoadObject& found : frame.found) {
      const bool ignored = std::abs(found.box.height()) < matching.difficulty.height;
      if (!ignored && found.class_id != matching.class_id) continue;
      const bool excused = matching.space == Space::image &&
                           std::ranges::any_of(frame.unlabelled, [&](const Rectangle& part) {
                             return found.box.area() > 0 && found.box.area_inside(part) >
                                                                matching.overlap * found.box.area();
                           });
      entries_.push_back({&found, ignored, excused});
    }
    for (const RoadObject& truth : frame.ground_truth) {
      if (truth.class_id != matching.class_id) continue;
      Truth own{&truth, !matching.difficulty.counts(truth), {}};
      for (size_t i = 0; i < entries_.size(); ++i) {
        const double value = overlap(matching.space, truth, *entries_[i].found);
        if (value > matching.overlap) own.rivals.push_back({i, value});
      }
      if (!own.rivals.empty()) truths_.push_back(std::move(own));
    }
  }

  void add_scores_of_hits(std::vector<float>& scores) const {
    match(
        -INFINITY, [&](const Rival& rival) { return double{entries_[rival.entry].found->score}; },
        [&](const RoadObject& /*truth*/, const RoadObject& found) {
          scores.push_back(found.score);
        });
  }

  void tally(float cut, MatchCounts& tallies) const {
    const std::vector<bool> taken = match(
        cut, [&](const Rival& rival) { return entries_[rival.entry].ignored ? 0 : rival.overlap; },
        [&](const RoadObject& truth, const RoadObject& found) {
          tallies.hits += 1;
          tallies.similarity += (1 + std::cos(truth.alpha - found.alpha)) / 2;
        });
    for (size_t i = 0; i < entries_.size(); ++i) {
      const Entry& entry = entries_[i];
      tallies.misfires +=
          !taken[i] && !entry.ignored && !entry.excused && entry.found->score >= cut;
    }
  }

 private:
  struct Entry {
    const RoadObject* found;
    bool ignored, excused;
  };
  struct Rival {
    size_t entry;
    double overlap;
  };
  struct Truth {
    const RoadObject* object;
    bool ignored;
    std::vector<Rival> rivals;
  };

  // Each truth takes the first free rival of the highest merit. Gives which entries were taken.
  std::vector<bool> match(
      float cut, const std::function<double(const Rival&)>& merit,
      const std::function<void(const RoadObject&, const RoadObject&)>& hit) const {
    std::vector<bool> taken(entries_.size());
    for (const Truth& truth : truths_) {
      const Rival* best = nullptr;
      for (const Rival& rival : truth.rivals) {
        if (taken[rival.entry] || entries_[rival.entry].found->score < cut) continue;
        if (!best || merit(rival) > merit(*best)) best = &rival;
      }
      if (!best) continue;
      taken[best->entry] = true;
      if (!truth.ignored && !entries_[best->entry].ignored)
        hit(*truth.object, *entries_[best->entry].found);
    }
    return taken;
  }

  std::vector<Entry> entries_;
  std::vector<Truth> truths_;
};

// The scores whose recalls lie nearest to each of the points.
std::vector<float> cuts_among(std::vector<float> scores, double counted) {
  std::ranges::sort(scores, std::greater<>());
  std::vector<float> cuts;
  double goal = 0;
  for (size_t rank = 1; rank <= scores.size(); ++rank) {
    if (rank < scores.size() && double(rank + 1) / counted - goal < goal - double(rank) / counted)
      continue;
    cuts.push_back(scores[rank - 1]);
    goal += 1.0 / kRecallPoints;
  }
  return cuts;
}

}  // namespace

double overlap(Space space, const RoadObject& a, const RoadObject& b) {
  if (space == Space::image)
    return over_union(a.box.area_inside(b.box), a.box.area(), b.box.area());
  const double ground_a = double{a.length} * a.width;
  const double ground_b = double{b.length} * b.width;
  if (space == Space::from_above) return over_union(shared_ground(a, b), ground_a, ground_b);
  const double height =
      std::min(a.foot.y, b.foot.y) - std::max(a.foot.y - a.height, b.foot.y - b.height);
  return over_union(shared_ground(a, b) * std::max(height, 0.0), ground_a * a.height,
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
  std::vector<FrameMatcher> contests;
  std::vector<float> scores;
  for (const EvalFrame& frame : frames)
    contests.emplace_back(frame, matching).add_scores_of_hits(scores);
  const std::vector<float> cuts = cuts_among(std::move(scores), counted);

  Precision best{};
  Precision sum{};
  for (auto point = std::min<int64_t>(std::ssize(cuts) - 1, kRecallPoints); point > 0; --point) {
    MatchCounts tallies;
    for (const FrameMatcher& contest : contests) contest.tally(cuts[point], tallies);
    const double answers = std::max(tallies.hits + tallies.misfires, 1.0);
    sum.average += best.average = std::max(best.average, tallies.hits / answers);
    sum.orientation += best.orientation = std::max(best.orientation, tallies.similarity / answers);
  }
  return {100 * sum.average / kRecallPoints, 100 * sum.orientation / kRecallPoints};
}

}  // namespace ingot::monouni
