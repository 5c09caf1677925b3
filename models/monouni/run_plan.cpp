#include "models/monouni/run_plan.h"

#include "io/console.h"
#include "models/monouni/draws.h"
#include "models/monouni/task_weights.h"
#include "models/pretrained.h"
#include "models/run_batch.h"

namespace ingot::monouni {
namespace {

// The recipe's largest expansion also makes objects seem this much farther.
constexpr float kDepthHeadroom = 1.5F;

// As a depth over the focal length, which is what the bins divide.
float deepest_target(const Dataset& dataset, const TrainingOptions& options) {
  const kernels::TargetParams params = options.target_params(1);
  float deepest = 0;
  for (const Frame& frame : dataset.trained) {
    const kernels::FrameSample frame_sample =
        frame_sample_of(frame, kernels::Canvas::whole(frame.width, frame.height));
    for (const kernels::PlacedObject& object : placed_objects(frame, frame_sample, params)) {
      const Position& centre = object.centre;
      deepest = std::max(deepest, object.normalised(centre.z, centre.y / centre.z));
    }
  }
  return deepest;
}

}  // namespace

RunPlan::RunPlan(const Dataset& dataset, const TrainingOptions& options, int ranks,
                 const ModelFile* checkpoint)
    : batch(run_batch(options.batch_for(ranks), int(dataset.trained.size()), "frame", ranks,
                      checkpoint)) {
  steps = options.length.total_steps(Draws(dataset.trained, options, batch).steps_per_pass());
  steps_per_epoch = ceil_div(steps, options.length.epochs());
}

Settings fitted_to(const Dataset& dataset, Settings settings, const ModelFile* checkpoint,
                   const std::optional<ModelFile>& pretrained) {
  const auto fit = [&](const char* key, const auto& value) {
    if (settings.is_auto(key)) settings.override_with({{key, value()}}, "the data");
  };
  const auto focal_of = [](const kernels::DepthBins& bins) {
    return Json{bins.shortest_focal, bins.longest_focal};
  };
  if (checkpoint) {
    const auto own = read_description<Description>(*checkpoint);
    fit("network.slots", [&] { return own.architecture.slots; });
    fit("depth.focal", [&] { return focal_of(own.bins); });
    return settings;
  }
  fit("network.slots", [&] {
    size_t most = kPublishedSlots;
    for (const Frame& frame : dataset.trained) most = std::max(most, frame.objects.size());
    return std::min<size_t>(most, kernels::TopKPeaks::kMaxSlots);
  });
  fit("depth.focal", [&] {
    const TrainingOptions options(settings);
    const kernels::DepthBins& bins = options.description.bins;
    // The longest focal length at which the last bin still holds the farthest object.
    const float reach = bins.farthest.at(bins.count - 1) / deepest_target(dataset, options);
    if (pretrained && !options.takes_only_backbone && !pretrained->description.contains("part")) {
      const kernels::DepthBins learnt = read_description<Description>(*pretrained).bins;
      if (learnt.shortest_focal < reach || resumes_pretrained(settings)) return focal_of(learnt);
    }
    float shortest = INFINITY;
    float longest = 0;
    for (const Frame& frame : dataset.trained) {
      shortest = std::min(shortest, 1 / frame.camera.inverse_focal());
      longest = std::max(longest, 1 / frame.camera.inverse_focal());
    }
    // Where all objects are near, narrower bins learn better. They leave room for farther ones.
    if (const float scale = reach / kDepthHeadroom / shortest; scale > 1 && std::isfinite(scale))
      shortest *= scale, longest *= scale;
    return Json{std::clamp(std::floor(std::min(shortest, 0.999F * reach)), 1.F, 1e6F),
                std::min(std::ceil(longest), 1e6F)};
  });
  return settings;
}

Json count_targets(const Dataset& dataset, const TrainingOptions& options) {
  const kernels::TargetParams params = options.target_params(1);
  const Classes& classes = options.description.classes;
  std::vector<int> counts(classes.count());
  int crowded = 0;
  int in_no_bin = 0;
  for (const Frame& frame : dataset.trained) {
    crowded += std::ssize(frame.objects) > params.grid.slots;
    const kernels::FrameSample frame_sample =
        frame_sample_of(frame, kernels::Canvas::whole(frame.width, frame.height));
    for (const kernels::PlacedObject& object : placed_objects(frame, frame_sample, params)) {
      ++counts[object.label.kind];
      in_no_bin += std::ranges::max(object.target().in_bin) == 0;
    }
  }
  if (crowded > 0) {
    warn(
        fmt::format("frames with more than {} objects, whose last ones are not learned: {}. Raise "
                    "network.slots",
                    params.grid.slots, crowded));
  }
  if (in_no_bin > 0) {
    warn(fmt::format(
        "objects in no depth bin, whose depth is not learned: {}. Set depth.focal to auto",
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
