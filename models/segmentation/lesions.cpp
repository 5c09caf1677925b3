// Counts the lesions that a mask finds, misses and invents. See scoring.h.
#include "models/segmentation/components.h"
#include "models/segmentation/scoring.h"

namespace ingot::segmentation {
namespace {

// For each labelled lesion, the predicted ones that overlap it enough. Both are named by their
// root.
using Candidates = std::map<int, std::vector<int>>;

Candidates candidates_of(Components& labelled, Components& predicted, double least_iou) {
  std::map<std::pair<int, int>, int64_t> shared;
  const auto end_of = [](const Components::Run& run) {
    return run.first_voxel + (run.end - run.begin);
  };
  for (int a = 0, b = 0; a < labelled.count() && b < predicted.count();) {
    const int overlap = std::min(end_of(labelled[a]), end_of(predicted[b])) -
                        std::max(labelled[a].first_voxel, predicted[b].first_voxel);
    if (overlap > 0 && labelled[a].label == predicted[b].label)
      shared[{labelled.root(a), predicted.root(b)}] += overlap;
    ++(end_of(labelled[a]) < end_of(predicted[b]) ? a : b);
  }
  const std::array sizes{ComponentSizes(labelled).voxels, ComponentSizes(predicted).voxels};
  Candidates candidates;
  for (const auto& [roots, voxels] : shared) {
    const int64_t either = int64_t{sizes[0][roots.first]} + sizes[1][roots.second] - voxels;
    if (double(voxels) / double(either) >= least_iou)
      candidates[roots.first].push_back(roots.second);
  }
  return candidates;
}

// Pairs as many lesions one to one as possible, by augmenting paths. Unlike a greedy choice, the
// count does not depend on the order in which the voxels are stored. Returns each labelled lesion's
// partner.
std::map<int, int> maximum_matching(const Candidates& candidates) {
  std::map<int, int> partner_of_labelled, partner_of_predicted;
  for (const auto& [start, unused] : candidates) {
    std::map<int, int> reached_from;  // by predicted lesion
    std::optional<int> free;
    std::vector queue{start};
    for (size_t next = 0; next < queue.size() && !free; ++next) {
      for (const int predicted : candidates.at(queue[next])) {
        if (!reached_from.emplace(predicted, queue[next]).second) continue;
        if (partner_of_predicted.contains(predicted)) {
          queue.push_back(partner_of_predicted[predicted]);
        } else {
          free = predicted;
        }
      }
    }
    while (free) {
      const int labelled = partner_of_predicted[*free] = reached_from[*free];
      const int released = std::exchange(partner_of_labelled[labelled], *free);
      free = labelled == start ? std::nullopt : std::optional(released);
    }
  }
  return partner_of_labelled;
}

}  // namespace

std::vector<Overlap> lesion_overlaps(std::span<const int16_t> labelled,
                                     std::span<const int16_t> predicted, const Index3& size,
                                     const Targets& targets, double least_iou) {
  const int foreground = targets.first_foreground_output();
  std::vector<Overlap> counts(targets.outputs() - foreground);
  // Classes that cannot overlap share a pass, in which each has a byte's value from 1 up.
  const int at_once = targets.regions ? 1 : UINT8_MAX;
  for (int first = 0; first < std::ssize(counts); first += at_once) {
    std::vector<uint8_t> value_of(targets.label_count);
    for (int c = first; c < std::min<int>(first + at_once, int(counts.size())); ++c) {
      for (const int label : targets.labels_of_output[foreground + c])
        value_of[label] = uint8_t(c - first + 1);
    }
    std::vector<uint8_t> truth(labelled.size());
    std::vector<uint8_t> found(labelled.size());
    for (size_t i = 0; i < truth.size(); ++i) {
      truth[i] = value_of[labelled[i]];
      found[i] = labelled[i] == targets.ignored_label ? 0 : value_of[predicted[i]];
    }
    Components own(truth, size, Components::Of::labels_across_corners);
    Components other(found, size, Components::Of::labels_across_corners);
    const auto class_of = [&](const Components::Run& run) -> Overlap& {
      return counts[first + run.label - 1];
    };
    for (int run = 0; run < own.count(); ++run) class_of(own[run]).labelled += own.root(run) == run;
    for (int run = 0; run < other.count(); ++run)
      class_of(other[run]).predicted += other.root(run) == run;
    for (const auto& [root, partner] : maximum_matching(candidates_of(own, other, least_iou)))
      ++class_of(own[root]).intersection;
  }
  return counts;
}

}  // namespace ingot::segmentation
