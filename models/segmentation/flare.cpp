// The FLARE22 challenge's Dice, normalised surface Dice (NSD) and HD95. See scoring.h.
#include <cmath>

#include "kernels/cpu/thread_pool.h"
#include "models/segmentation/box.h"
#include "models/segmentation/dataset.h"
#include "models/segmentation/scoring.h"
#include "models/segmentation/surfaces.h"

namespace ingot::segmentation {
namespace {

class FlareEvaluator {
 public:
  FlareEvaluator(std::span<const int16_t> labelled, std::span<const int16_t> predicted,
                 const Geometry& grid, const Targets& targets)
      : masks_{labelled, predicted}, grid_(grid), targets_(targets) {
    for (const int side : {0, 1}) {
      boxes_[side].resize(targets.label_count);
      for_runs(masks_[side], grid.size,
               [&](int16_t label, const Box& run) { boxes_[side][label].include(run); });
    }
  }

  FlareScores score(int output, bool is_tube, double tolerance) const {
    std::vector<uint8_t> belongs(targets_.label_count);
    for (const int label : targets_.labels_of_output[output]) belongs[label] = 1;
    const Box box = scored_box(output, is_tube);
    // Bit 0 of each voxel is the label, and bit 1 is the prediction. `counts` has the same index.
    std::vector<uint8_t> both;
    both.reserve(volume(box.size));
    std::array<double, 4> counts{};
    box.for_rows([&](const Index3& at) {
      for (int64_t i = flatten(at, grid_.size), end = i + box.size[2]; i < end; ++i) {
        const bool ignored = masks_[0][i] == targets_.ignored_label;
        ++counts[both.emplace_back(ignored ? 0
                                           : belongs[masks_[0][i]] | belongs[masks_[1][i]] << 1)];
      }
    });

    const double labelled = counts[1] + counts[3];
    const double predicted = counts[2] + counts[3];
    if (labelled == 0 || predicted == 0)
      return {double(labelled == predicted), double(labelled == predicted), NAN};
    const double dice = 2 * counts[3] / (labelled + predicted);
    const SurfaceDistances gap =
        compare_surfaces(both, box.size, grid_.spacing, tolerance, /*planar=*/grid_.size[0] == 1);
    return {dice, dice < 0.2 ? 0 : gap.nsd, gap.hd95};
  }

 private:
  // Returns the box around both masks. FLARE scores a tubular organ only on its labelled slices,
  // without the last. Unlike FLARE, this keeps that slice if it is the only one.
  Box scored_box(int output, bool is_tube) const {
    Box labelled;
    Box either;
    for (const int label : targets_.labels_of_output[output]) {
      labelled.include(boxes_[0][label]);
      either.include(boxes_[1][label]);
    }
    either.include(labelled);
    if (is_tube && !labelled.empty()) {
      const int axial = grid_.nearest_axes()[2];
      either.first[axial] = labelled.first[axial];
      either.size[axial] = std::max(labelled.size[axial] - 1, 1);
    }
    return either;
  }

  std::array<std::span<const int16_t>, 2> masks_;
  const Geometry& grid_;
  const Targets& targets_;
  std::array<std::vector<Box>, 2> boxes_;  // by label
};

}  // namespace

std::vector<FlareScores> flare_scores(std::span<const int16_t> labelled,
                                      std::span<const int16_t> predicted, const Geometry& grid,
                                      const LabelScheme& scheme, std::optional<double> tolerance) {
  const FlareEvaluator evaluator(labelled, predicted, grid, scheme.targets);
  const int first = scheme.targets.first_foreground_output();
  std::vector<FlareScores> scores(scheme.targets.outputs() - first);
  cpu::ThreadPool(case_threads()).for_each(std::ssize(scores), [&](int64_t i) {
    const Organ& organ = organ_named(scheme.output_names[first + i]);
    scores[i] =
        evaluator.score(first + int(i), organ.is_tube, tolerance.value_or(organ.tolerance_mm));
  });
  return scores;
}

}  // namespace ingot::segmentation
