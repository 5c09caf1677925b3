#include "models/phtrans/description.h"

#include "engine/error.h"
#include "io/console.h"
#include "models/run_files.h"

namespace ingot::phtrans {
namespace {

constexpr int kMaxClasses = 256;

constexpr const char* kCoarsePrefix = "coarse.";
constexpr const char* kCoarseCure =
    "Train one with `ingot train phtrans-coarse`, and give its run folder with --coarse";

}  // namespace

Description::Description(const Settings& settings, segmentation::LabelScheme data_labels)
    : network(Json{{"network", settings.tree().at("network")}}),
      architecture(settings),
      fine(settings["family"].value == "phtrans-fine"),
      oriented(settings["preprocessing.orient"].flag()),
      labels(std::move(data_labels)) {
  const Targets& targets = labels.targets;
  if (targets.regions || targets.ignored_label >= 0 || targets.label_count > kMaxClasses) {
    refuse(
        "PHTrans learns up to {} classes, with no regions and no ignore label. Change the data "
        "set's labels, or train unet",
        kMaxClasses);
  }
}

Description Description::from_json(const Json& tree) {
  const Settings settings(Json{{"family", tree.at("family")},
                               {"network", tree.at("network")},
                               {"preprocessing", tree.at("preprocessing")}});
  try {
    Description description(settings, segmentation::LabelScheme::parse(tree.at("labels"), nullptr));

    description.orientation = tree.value("orientation", "");
    if (const Json spacing = tree.value("spacing", Json()); !spacing.is_null())
      description.spacing = spacing.get<Vector3>();
    description.smallest_components = tree.value("smallest_components", std::vector<double>());
    description.locating_share = tree.value("locating_share", kDefaultLocatingShare);
    if (!description.smallest_components.empty() &&
        description.smallest_components.size() != description.outputs().output_names.size())
      refuse("its description does not have a figure for each class. Restore it from a copy");
    return description;
  } catch (const std::logic_error& missing) {  // Settings throws this for a missing key
    refuse("its description is damaged: {}. Restore it from a copy", missing.what());
  }
}

Json Description::to_json() const {
  return {{"family", fine ? "phtrans-fine" : "phtrans-coarse"},
          {"network", network.tree().at("network")},
          {"preprocessing", {{"orient", oriented}}},
          {"labels", labels.to_json().at("labels")},
          {"orientation", orientation},
          {"spacing", spacing ? Json(*spacing) : Json()},
          {"smallest_components", smallest_components},
          {"locating_share", locating_share}};
}

segmentation::ReadOptions Description::read_options(const Config& config) const {
  auto options =
      config.read_options(1, segmentation::orientation_of(config.orientation, orientation));
  if (options.orientation.empty() && oriented) options.orientation = "RAS";
  options.expected_spacing = spacing;
  return options;
}

segmentation::LabelScheme Description::outputs() const {
  return fine ? labels : segmentation::LabelScheme::binary();
}

ModelFile read_coarse(const Config& config, const PendingModels& pending_models) {
  return read_stage({"coarse.model", "phtrans-coarse", "the coarse model", kCoarseCure},
                    config.coarse_model.text(), pending_models);
}

std::optional<ModelFile> find_coarse(const Config& config, const ModelFile* stored,
                                     const PendingModels& pending_models) {
  if (!config.is_fine) return std::nullopt;
  if (!stored || !is_inherited(config.coarse_model, *stored)) {
    const fs::path path = config.coarse_model.text();
    if (path.empty()) return std::nullopt;
    ModelFile model = read_coarse(config, pending_models);
    if (read_description<Description>(model).oriented != config.orient)
      refuse("{}: has another preprocessing.orient than the fine model. Train both with the same",
             path.string());
    note("coarse model: {}", model.source.string());
    return model;
  }
  const Json* description = find_member(stored->description, "coarse");
  if (!description) return std::nullopt;
  return ModelFile{.weights = under_prefix(stored->weights, kCoarsePrefix),
                   .description = *description,
                   .source = stored->source};
}

void check_same_orientation(const ModelFile& coarse, const std::string& orientation) {
  const std::string own = read_description<Description>(coarse).orientation;
  if (own.empty() || own == orientation) return;
  refuse(
      "{}: has a coarse stage for scans in {}, and the fine one has another orientation. Pass "
      "--set data.orientation={} to both",
      coarse.source.string(), own, own);
}

ModelFile with_coarse(ModelFile fine, const std::optional<ModelFile>& coarse) {
  if (!coarse) return fine;
  fine.weights.merge(with_prefix(own_parameters(*coarse), kCoarsePrefix));
  fine.description["coarse"] = coarse->description;
  return fine;
}

NamedTensors own_parameters(const ModelFile& model) {
  NamedTensors weights = without_buffers(model.weights);
  std::erase_if(weights, [](const auto& entry) { return entry.first.starts_with(kCoarsePrefix); });
  return weights;
}

}  // namespace ingot::phtrans
