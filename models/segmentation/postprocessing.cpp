#include "models/segmentation/postprocessing.h"

#include "io/text.h"
#include "models/segmentation/components.h"

namespace ingot::segmentation {
namespace {

constexpr const char* kFunctionName = "remove_all_but_largest_component_from_segmentation";
constexpr double kOnlyTies = 1 - 1e-10;  // nnU-Net keeps all components that are as large as any

// Returns the label values that an item names, or none if the scheme does not know one of them.
std::vector<int> values_named(const Json& item, const LabelScheme& scheme) {
  std::vector<int> known = foreground_values(scheme);
  if (item.is_string() && same_name(item.get<std::string>(), "foreground")) return known;
  std::vector<int> values;
  for (const Json& part : item.flatten()) {
    const auto name = std::ranges::find_if(scheme.output_names, [&](const std::string& candidate) {
      return part.is_string() && same_name(part.get<std::string>(), candidate);
    });
    const int output = int(name - scheme.output_names.begin());
    if (name != scheme.output_names.end() && output >= scheme.targets.first_foreground_output()) {
      std::ranges::copy(scheme.values_of_output(output), std::back_inserter(values));
    } else if (std::ranges::any_of(known, [&](int value) { return part == value; })) {
      values.push_back(part.get<int>());
    } else {
      return {};
    }
  }
  return values;
}

}  // namespace

void keep_largest_components(std::span<uint8_t> labels, const Index3& size,
                             std::span<const double> shares) {
  Components runs(labels, size, Components::Of::labels_across_corners);
  const auto [voxels, largest] = ComponentSizes(runs);
  for (int i = 0; i < runs.count(); ++i) {
    const int best = largest[runs[i].label];
    if (const int own = runs.root(i);
        own != best && voxels[own] <= shares[runs[i].label] * voxels[best])
      runs.paint(i, 0);
  }
}

void keep_largest_components(std::span<uint8_t> labels, const Index3& size, double share) {
  keep_largest_components(labels, size, std::vector(256, share));
}

std::vector<double> smallest_components(std::span<uint8_t> labels, const Index3& size, int count) {
  Components runs(labels, size, Components::Of::labels_across_corners);
  const auto [voxels, largest] = ComponentSizes(runs);
  std::vector<double> smallest(count, 1);
  for (int i = 0; i < runs.count(); ++i) {
    const int label = runs[i].label;
    // The + 1 keeps the fraction below 1 for two components of equal size, since 1 means one piece.
    const double share = double(voxels[i]) / (voxels[largest[label]] + 1);
    if (i != largest[label] && share >= kSpeckShare)
      smallest[label] = std::min(smallest[label], share);
  }
  return smallest;
}

void fill_holes(std::span<uint8_t> mask, const Index3& size) {
  Components runs(mask, size, Components::Of::background_across_faces);
  std::vector<bool> outside(runs.count());
  for (int i = 0; i < runs.count(); ++i) {
    if (runs[i].on_border) outside[runs.root(i)] = true;
  }
  for (int i = 0; i < runs.count(); ++i) {
    if (!outside[runs.root(i)]) runs.paint(i, 1);
  }
}

void keep_largest(std::span<uint16_t> mask, const Index3& size, const ComponentSteps& steps) {
  for (auto step = steps.begin(); step != steps.end();) {
    // Steps with no value in common do not affect each other, and so share a pass.
    std::vector<uint8_t> shape_of(UINT16_MAX + 1);
    for (int shape = 1; shape <= UINT8_MAX && step != steps.end(); ++shape, ++step) {
      if (std::ranges::any_of(*step, [&](int value) { return shape_of[value] != 0; })) break;
      for (const int value : *step) shape_of[value] = uint8_t(shape);
    }
    std::vector<uint8_t> shapes(mask.size());
    std::ranges::transform(mask, shapes.begin(), [&](uint16_t value) { return shape_of[value]; });
    keep_largest_components(shapes, size, kOnlyTies);
    for (size_t i = 0; i < mask.size(); ++i) {
      if (shapes[i] != shape_of[mask[i]]) mask[i] = 0;
    }
  }
}

ComponentSteps largest_component_steps(const Setting& keep_largest, const LabelScheme& scheme) {
  ComponentSteps steps;
  for (const Json& item : keep_largest.value) {
    if (steps.emplace_back(values_named(item, scheme)).empty()) {
      keep_largest.reject(
          fmt::format("a list of foreground, classes ({}), their values, or lists of those",
                      short_list(scheme.output_names)));
    }
  }
  return steps;
}

Json postprocessing_tree(const ComponentSteps& steps) {
  Json arguments = Json::array();
  for (const std::vector<int>& step : steps)
    arguments.push_back({{"labels_or_regions", step.size() == 1 ? Json(step[0]) : Json(step)}});
  return {{"postprocessing_fns", std::vector<std::string>(steps.size(), kFunctionName)},
          {"postprocessing_kwargs", arguments}};
}

std::optional<Json> postprocessing_in(const Json& tree) {
  const Json* functions = find_member(tree, "postprocessing_fns");
  if (!functions) return std::nullopt;
  const Json* arguments = find_member(tree, "postprocessing_kwargs");
  Json steps = Json::array();
  for (const Json& call : arguments ? *arguments : Json()) {
    if (call.size() == 1 && call.contains("labels_or_regions")) steps.push_back(call.front());
  }
  if (*functions != std::vector<std::string>(steps.size(), kFunctionName))
    refuse("has a step other than keeping the largest component of some labels. Remove that step");
  return steps;
}

std::vector<int> foreground_values(const LabelScheme& scheme) {
  return {scheme.values.begin() + 1,
          scheme.values.end() - (scheme.targets.ignored_label >= 0 ? 1 : 0)};
}

}  // namespace ingot::segmentation
