#include "models/monouni/kitti_precision.h"

#include <functional>

namespace ingot::monouni {
namespace {

struct Tallies {
  double hits = 0, misfires = 0, similarity = 0;
};

// One frame, with only the pairs that overlap enough.
class Contest {
 public:
  Contest(const JudgedFrame& frame, const Matching& matching) {
    for (const RoadObject& found : frame.found) {
      const bool ignored = std::abs(found.box.height()) < matching.difficulty.height;
      if (!ignored && found.kind != matching.kind) continue;
      const bool excused = matching.space == Space::image &&
                           std::ranges::any_of(frame.unlabelled, [&](const Rectangle& part) {
                             return found.box.area() > 0 && found.box.area_inside(part) >
                                                                matching.overlap * found.box.area();
                           });
      entries_.push_back({&found, ignored, excused});
    }
    for (const RoadObject& truth : frame.truths) {
      if (truth.kind != matching.kind) continue;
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

  void tally(float cut, Tallies& tallies) const {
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

int counted_truths(std::span<const JudgedFrame> frames, int kind, const Difficulty& difficulty) {
  int count = 0;
  for (const JudgedFrame& frame : frames) {
    for (const RoadObject& truth : frame.truths)
      count += truth.kind == kind && difficulty.counts(truth);
  }
  return count;
}

Precision kitti_precision(std::span<const JudgedFrame> frames, const Matching& matching) {
  const int counted = counted_truths(frames, matching.kind, matching.difficulty);
  if (counted == 0) return {NAN, NAN};
  std::vector<Contest> contests;
  std::vector<float> scores;
  for (const JudgedFrame& frame : frames)
    contests.emplace_back(frame, matching).add_scores_of_hits(scores);
  const std::vector<float> cuts = cuts_among(std::move(scores), counted);

  Precision best{};
  Precision sum{};
  for (auto point = std::min<int64_t>(std::ssize(cuts) - 1, kRecallPoints); point > 0; --point) {
    Tallies tallies;
    for (const Contest& contest : contests) contest.tally(cuts[point], tallies);
    const double answers = std::max(tallies.hits + tallies.misfires, 1.0);
    sum.average += best.average = std::max(best.average, tallies.hits / answers);
    sum.orientation += best.orientation = std::max(best.orientation, tallies.similarity / answers);
  }
  return {100 * sum.average / kRecallPoints, 100 * sum.orientation / kRecallPoints};
}

}  // namespace ingot::monouni
