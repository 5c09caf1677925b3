#include "models/unet/cascade.h"

#include "models/recipes.h"

namespace ingot::unet {
namespace {

constexpr const char* kLowresPrefix = "lowres.";

}  // namespace

void carry_lowres(ModelFile& cascade, const ModelFile& lowres) {
  const Settings settings = stored_settings(lowres.settings, lowres.source);
  cascade.weights.merge(with_prefix(lowres.weights, kLowresPrefix));
  Json& description = cascade.description["lowres"] = lowres.description;
  for (const std::string key : {"mirror_axes", "mirror_pairs"})
    description["augmentation"][key] = settings["augmentation." + key].value;
}

NamedTensors own_weights(const ModelFile& model) {
  NamedTensors own;
  for (const auto& [name, tensor] : model.weights) {
    if (!name.starts_with(kLowresPrefix)) own[name] = tensor;
  }
  return own;
}

std::vector<ModelFile> carried_lowres(const Folds& folds) {
  std::vector<ModelFile> stages;
  for (const ModelFile* fold : folds) {
    with_model_context(*fold, [&] {
      const Json& description = fold->description.at("lowres");
      stages.push_back({.weights = under_prefix(fold->weights, kLowresPrefix),
                        .description = description,
                        .settings = {{"augmentation", description.at("augmentation")}},
                        .source = fold->source});
    });
  }
  return stages;
}

Config config_of_carried(const ModelFile& lowres, const Config& config) {
  Settings settings = config.schema;
  settings.override_with(lowres.settings, lowres.source);
  return settings;
}

void check_stages_fit(const Description& lowres, const Description& cascade) {
  if (lowres.plan.cascade || lowres.plan.preprocessing.planar)
    refuse("is not a 3d_lowres model. Give one that is");
  if (lowres.channel_names.size() != cascade.channel_names.size() ||
      lowres.scheme.values != cascade.scheme.values)
    refuse("has other channels or labels than the cascade. Train both stages on one data set");
}

}  // namespace ingot::unet
