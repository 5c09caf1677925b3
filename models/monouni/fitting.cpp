// Fits the network's settings to the data, its initial weights to a pretrained model, and the
// optimizer to upstream's schedule.
#include "io/console.h"
#include "io/text.h"
#include "models/monouni/training.h"
#include "models/training/pretrained.h"

namespace ingot::monouni {
namespace {

// How far the depth bins reach beyond the farthest object. The recipe's largest expansion makes
// objects seem farther by the same factor.
constexpr float kDepthHeadroom = 1.5F;

// Returns the largest normalised depth, which is depth over focal length and is what the bins
// cover.
float deepest_target(const Dataset& dataset, const TrainingConfig& config) {
  const kernels::TargetParams params = config.target_params(1);
  float deepest = 0;
  for (const Frame& frame : dataset.trained) {
    const kernels::FrameSample frame_sample = frame_sample_of(frame);
    for (const kernels::PlacedObject& object : placed_objects(frame, frame_sample, params)) {
      const Position& centre = object.centre;
      deepest = std::max(deepest, object.normalised(centre.z, centre.y / centre.z));
    }
  }
  return deepest;
}

// Whether a tensor has no effect on the output, so that a backbone's file may lack it.
bool is_unused(const std::string& name) {
  return std::ranges::any_of(std::array{"backbone.fc.", "backbone.level3.project.",
                                        "backbone.level4.project.", "mean_size"},
                             [&](const char* start) { return name.starts_with(start); });
}

NamedTensors from_pretrained(NamedTensors weights, const ModelFile& pretrained,
                             bool only_backbone) {
  if (!only_backbone) {
    // Different classes change the shapes of the heat map's last layer and of each region head's
    // first.
    const ReinitPolicy policy{[](const std::string& name) { return part_of(name) == Part::heads; }};
    return with_pretrained(std::move(weights), pretrained, policy);
  }
  NamedTensors backbone;
  for (const auto& [name, tensor] : weights) {
    if (part_of(name) == Part::backbone && (!is_unused(name) || pretrained.weights.contains(name)))
      backbone[name] = tensor;
  }
  backbone = with_pretrained(std::move(backbone), pretrained);
  backbone.merge(weights);
  return backbone;
}

}  // namespace

TrainingConfig fitted_to(const Dataset& dataset, const TrainingConfig& config,
                         const RunContext& context) {
  Settings settings = config.schema;
  const ModelFile* pretrained = context.pretrained;
  const auto fit = [&](const char* key, const auto& value) {
    if (settings[key].is_auto()) settings.override_with({{key, value()}}, "the data");
  };
  const auto focal_of = [](const kernels::DepthBins& bins) {
    return Json{bins.shortest_focal, bins.longest_focal};
  };
  if (context.checkpoint) {
    const auto own = read_description<Description>(*context.checkpoint);
    fit("network.slots", [&] { return own.architecture.slots; });
    fit("depth.focal", [&] { return focal_of(own.bins); });
    return settings;
  }
  fit("network.slots", [&] {
    size_t fullest = kPublishedSlots;
    for (const Frame& frame : dataset.trained) fullest = std::max(fullest, frame.objects.size());
    return std::min<size_t>(fullest, kernels::TopKPeaks::kMaxSlots);
  });
  fit("depth.focal", [&] {
    const kernels::DepthBins& bins = config.description.bins;
    // `reach` is the longest focal length at which the last bin still holds the farthest object. It
    // is computed from `settings`, which by now has the fitted slots.
    const float reach = bins.farthest.at(bins.count - 1) / deepest_target(dataset, settings);
    if (pretrained && !config.takes_only_backbone && !pretrained->description.contains("part")) {
      const kernels::DepthBins learnt = read_description<Description>(*pretrained).bins;
      if (learnt.shortest_focal < reach || config.trainer.resumes_pretrained)
        return focal_of(learnt);
    }
    float shortest = INFINITY;
    float longest = 0;
    for (const Frame& frame : dataset.trained) {
      shortest = std::min(shortest, 1 / frame.camera.inverse_focal());
      longest = std::max(longest, 1 / frame.camera.inverse_focal());
    }
    // If all objects are near, narrower bins learn better. They still leave room for farther ones.
    if (const float scale = reach / kDepthHeadroom / shortest; scale > 1 && std::isfinite(scale))
      shortest *= scale, longest *= scale;
    return Json{std::clamp(std::floor(std::min(shortest, 0.999F * reach)), 1.F, 1e6F),
                std::min(std::ceil(longest), 1e6F)};
  });
  return settings;
}

Json count_targets(const Dataset& dataset, const TrainingConfig& config) {
  const kernels::TargetParams params = config.target_params(1);
  const Classes& classes = config.description.classes;
  std::vector<int> counts(classes.count());
  int crowded = 0;
  int in_no_bin = 0;
  for (const Frame& frame : dataset.trained) {
    crowded += std::ssize(frame.objects) > params.grid.slots;
    const kernels::FrameSample frame_sample = frame_sample_of(frame);
    for (const kernels::PlacedObject& object : placed_objects(frame, frame_sample, params)) {
      ++counts[object.label.class_id];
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
  for (int class_id = 0; class_id < classes.count(); ++class_id)
    named[classes.name(class_id)] = counts[class_id];
  return named;
}

void load_first_weights(const ParameterStore& store, const ModelFile* pretrained,
                        const TrainingConfig& config) {
  NamedTensors weights = store.save();
  if (pretrained) {
    weights =
        from_pretrained(std::move(weights), *pretrained,
                        config.takes_only_backbone || pretrained->description.contains("part"));
    with_model_context(*pretrained, [&] { store.load(weights); });
  } else {
    note(
        "the backbone starts at random. Upstream's starts from ImageNet: give that with "
        "--pretrained");
  }
  std::vector<std::string> random_frozen;
  for (const auto& [name, tensor] : weights) {
    const bool loaded =
        pretrained && pretrained->weights.contains(name) && pretrained->weights.at(name) == tensor;
    if (!loaded && !is_unused(name) && config.frozen.at(size_t(part_of(name))))
      random_frozen.push_back(name);
  }
  if (!random_frozen.empty())
    warn(fmt::format("these are frozen as they start, and come from no model: {}",
                     short_list(random_frozen)));
}

// Upstream warms up along half a cosine, in whole epochs.
void adjust_optimizer(RunPlan& plan, const TrainingConfig& config) {
  Schedule& schedule = plan.optimizer.params.schedule;
  schedule.counts_warmup = true;
  const int64_t levels = schedule.levels * schedule.warmup_steps;
  schedule.warmup_levels = levels > 0 ? std::max<int64_t>((levels + plan.steps / 2) / plan.steps, 1)
                                      : schedule.warmup_steps;
  schedule.cosine_span = schedule.period;
  plan.optimizer.frozen = [frozen = config.frozen](const std::string& name) {
    return frozen[size_t(part_of(name))];
  };
  plan.optimizer.pausable = is_region_head;
}

}  // namespace ingot::monouni
