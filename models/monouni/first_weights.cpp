#include "models/monouni/first_weights.h"

#include "io/console.h"
#include "io/text.h"
#include "models/pretrained.h"

namespace ingot::monouni {
namespace {

// A backbone's file may lack these.
bool is_unused(const std::string& name) {
  return std::ranges::any_of(std::array{"backbone.fc.", "backbone.level3.project.",
                                        "backbone.level4.project.", "mean_size"},
                             [&](const char* start) { return name.starts_with(start); });
}

NamedTensors from_pretrained(NamedTensors weights, const ModelFile& pretrained,
                             bool only_backbone) {
  if (!only_backbone) {
    // Other classes change the heat map's last layer, and the first of each region's head.
    const ReinitPolicy renewal{
        [](const std::string& name) { return part_of(name) == Part::heads; }};
    return with_pretrained(std::move(weights), pretrained, renewal);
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

void load_first_weights(const ParameterStore& store, const std::optional<ModelFile>& pretrained,
                        const TrainingOptions& options) {
  NamedTensors weights = store.save();
  if (pretrained) {
    weights =
        from_pretrained(std::move(weights), *pretrained,
                        options.takes_only_backbone || pretrained->description.contains("part"));
    with_model_context(*pretrained, [&] { store.load(weights); });
  } else {
    note(
        "the backbone starts at random. Upstream's starts from ImageNet: give that with "
        "--pretrained");
  }
  std::vector<std::string> stuck;
  for (const auto& [name, tensor] : weights) {
    const bool loaded =
        pretrained && pretrained->weights.contains(name) && pretrained->weights.at(name) == tensor;
    if (!loaded && !is_unused(name) && options.frozen.at(size_t(part_of(name))))
      stuck.push_back(name);
  }
  if (!stuck.empty())
    warn(fmt::format("these are frozen as they start, and come from no model: {}",
                     short_list(stuck)));
}

}  // namespace ingot::monouni
