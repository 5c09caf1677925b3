#include "models/monouni/run_plan.h"

#include "io/console.h"
#include "models/monouni/draws.h"
#include "models/monouni/task_weights.h"
#include "models/run_batch.h"

namespace ingot::monouni {

RunPlan::RunPlan(const Dataset& dataset, const TrainingOptions& options, int ranks,
                 const Model* checkpoint)
    : batch(run_batch(options.batch_for(ranks), int(dataset.trained.size()), "frame", ranks,
                      checkpoint)) {
  steps = options.length.total_steps(Draws(dataset.trained, options, batch).steps_per_pass());
  steps_per_epoch = ceil_div(steps, options.length.epochs());
  if (!options.weighs_equally && ceil_div(steps, steps_per_epoch) <= kLastEpochIn2d + 1) {
    warn(fmt::format(
        "the 3D heads start to learn after {} epochs, which this run is too short for. Make it "
        "longer, or pass --set loss.weighting=equal",
        kLastEpochIn2d + 1));
  }
}

Json count_targets(const Dataset& dataset, const TrainingOptions& options) {
  const kernels::TargetRule rule = options.target_rule(1);
  const Classes& classes = options.description.classes;
  std::vector<int> counts(classes.count());
  int crowded = 0;
  int in_no_bin = 0;
  for (const Frame& frame : dataset.trained) {
    crowded += std::ssize(frame.objects) > rule.grid.slots;
    const kernels::Shot shot = shot_of(frame, kernels::Canvas::whole(frame.width, frame.height));
    for (const kernels::PlacedObject& object : placed_objects(frame, shot, rule)) {
      ++counts[object.label.kind];
      in_no_bin += std::ranges::max(object.target().in_bin) == 0;
    }
  }
  if (crowded > 0) {
    warn(
        fmt::format("frames with more than {} objects, whose last ones are not learned: {}. Raise "
                    "network.slots",
                    rule.grid.slots, crowded));
  }
  if (in_no_bin > 0) {
    warn(fmt::format(
        "objects in no depth bin, whose depth is not learned: {}. Set depth.focal to the range of "
        "your cameras' focal lengths",
        in_no_bin));
  }
  if (std::ranges::max(counts) == 0)
    warn(
        "no object is a target, so the model will learn to find nothing. Check the classes and the "
        "units");
  Json named = Json::object();
  for (int kind = 0; kind < classes.count(); ++kind) named[classes.name(kind)] = counts[kind];
  return named;
}

}  // namespace ingot::monouni
