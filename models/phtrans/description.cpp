#include "models/phtrans/description.h"

#include "engine/error.h"

namespace ingot::phtrans {
namespace {

constexpr int kMaxClasses = 256;

}  // namespace

bool is_fine(const Settings& settings) { return settings.raw("family") == "phtrans-fine"; }

double margin_of(const Settings& settings) { return settings.number("data.margin_mm", 0, 1e4); }

Description::Description(const Settings& settings, segmentation::LabelScheme data_labels)
    : network(Json{{"network", settings.tree().at("network")}}),
      architecture(settings),
      fine(is_fine(settings)),
      oriented(settings.flag("preprocessing.orient")),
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
    description.held_out = tree.at("held_out");
    description.orientation = tree.value("orientation", "");
    if (const Json spacing = tree.value("spacing", Json()); !spacing.is_null())
      description.spacing = spacing.get<Vector3>();
    description.smallest_components = tree.value("smallest_components", std::vector<double>());
    description.locating_share = tree.value("locating_share", kUsualLocatingShare);
    if (!description.smallest_components.empty() &&
        description.smallest_components.size() != description.outputs().output_names.size())
      refuse("its description does not have a figure for each class. Restore it from a copy");
    return description;
  } catch (const std::logic_error& missing) {  // here the file, and no recipe, says what keys exist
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
          {"locating_share", locating_share},
          {"held_out", held_out}};
}

segmentation::ReadOptions Description::read_options(const Settings& settings) const {
  auto rules = segmentation::ReadOptions::from(settings, 1,
                                               segmentation::orientation_of(settings, orientation));
  if (rules.orientation.empty() && oriented) rules.orientation = "RAS";
  rules.usual_spacing = spacing;
  return rules;
}

segmentation::LabelScheme Description::outputs() const {
  return fine ? labels
              : segmentation::LabelScheme::parse({{"background", 0}, {"foreground", 1}}, nullptr);
}

}  // namespace ingot::phtrans
