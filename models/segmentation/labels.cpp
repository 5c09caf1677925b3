#include "models/segmentation/labels.h"

#include <boost/algorithm/string/trim.hpp>
#include <set>

#include "io/text.h"

namespace ingot::segmentation {
namespace {

constexpr int kMaxOutputs = 1024;

struct Declared {
  std::string name;
  std::set<int> values;
};

std::optional<int> as_value(const Json& item) {
  double number = item.is_number() ? item.get<double>() : -1;
  if (item.is_string())
    number = parse_number(boost::trim_copy(item.get<std::string>())).value_or(-1);
  const bool valid = number >= 0 && number <= UINT16_MAX && number == std::floor(number);
  return valid ? std::optional(int(number)) : std::nullopt;
}

std::set<int> values_in(const Json& given, const std::string& name) {
  std::set<int> values;
  for (const Json& item : given.is_array() ? given : Json::array({given})) {
    const auto value = as_value(item);
    if (!value) {
      refuse("the label \"{}\" has the value {}. Use a whole number from 0 to 65535", name,
             to_json_text(item));
    }
    values.insert(*value);
  }
  if (values.empty()) refuse("the label \"{}\" has no value. Give it one, or remove it", name);
  return values;
}

std::vector<Declared> declarations(const Json& labels) {
  if (!labels.is_object() || labels.size() > kMaxOutputs) {
    refuse(R"("labels" must name at most {} values, as in {{"background": 0, "tumour": 1}})",
           kMaxOutputs);
  }
  bool by_value = true;  // the Decathlon writes {"1": "tumour"}
  for (const auto& [key, entry] : labels.items())
    by_value = by_value && entry.is_string() && parse_integer(boost::trim_copy(key));
  std::vector<Declared> declared;
  for (const auto& [key, entry] : labels.items()) {
    const std::string name = by_value ? entry.get<std::string>() : key;
    const bool taken = std::ranges::count(declared, name, &Declared::name) > 0;
    declared.push_back({taken ? fmt::format("{} ({})", name, key) : name,
                        values_in(by_value ? Json(key) : entry, name)});
  }
  return declared;
}

// Removes and returns the first entry that `matches`, if there is one.
std::optional<Declared> take(std::vector<Declared>& declared, const auto& matches) {
  const auto found = std::ranges::find_if(declared, matches);
  if (found == declared.end()) return std::nullopt;
  Declared entry = *found;
  declared.erase(found);
  return entry;
}

std::vector<int> parse_painted_values(const Json* order, const LabelScheme& scheme) {
  if (!order || !order->is_array() || order->size() != scheme.output_names.size()) {
    refuse(R"(with regions, "regions_class_order" must list the value to write for each of {})",
           short_list(scheme.output_names));
  }
  std::vector<int> painted;
  for (const Json& item : *order)
    painted.push_back(*values_in(item, "regions_class_order").begin());
  for (const int value : painted) {
    const int label = scheme.label_of(value);
    if (label < 0 || label == scheme.targets.ignored_label) {
      refuse(R"("regions_class_order" has {}, which is in no region. Use values from "labels")",
             value);
    }
  }
  return painted;
}

int label_named(const Json& item, const LabelScheme& scheme) {
  for (int output = 0; item.is_string() && output < scheme.targets.outputs(); ++output) {
    const std::vector<int>& labels = scheme.targets.labels_of_output[output];
    if (same_name(item.get<std::string>(), scheme.output_names[output]) && labels.size() == 1)
      return labels[0];
  }
  return scheme.label_of(as_value(item).value_or(-1));
}

}  // namespace

LabelScheme LabelScheme::parse(const Json& labels, const Json* regions_class_order) {
  std::vector<Declared> declared = declarations(labels);
  const auto ignored =
      take(declared, [](const Declared& d) { return same_name(d.name, "ignore"); });
  const auto background = take(declared, [](const Declared& d) { return d.values == std::set{0}; });
  if (declared.empty())
    refuse(R"("labels" declares nothing but the background. Add the classes to segment)");

  LabelScheme scheme;
  scheme.targets.regions =
      std::ranges::any_of(declared, [](const Declared& d) { return d.values.size() > 1; });
  std::set<int> values{0};
  for (const Declared& entry : declared) {
    if (same_name(entry.name, "background"))
      refuse(R"(the background is not 0. Renumber "labels" and the masks)");
    if (!scheme.targets.regions && values.contains(*entry.values.begin())) {
      refuse("the value {} has two names in \"labels\". Keep one", *entry.values.begin());
    }
    values.insert(entry.values.begin(), entry.values.end());
  }
  if (ignored && (ignored->values.size() > 1 || *ignored->values.begin() <= *values.rbegin())) {
    refuse(R"(the "ignore" label must be one value, above all the others. Renumber it)");
  }
  if (ignored) {
    scheme.targets.ignored_label = int(values.size());
    values.insert(*ignored->values.begin());
  }
  if (values.size() > INT16_MAX)
    refuse(R"("labels" lists {} values. Use at most {})", values.size(), INT16_MAX);
  scheme.values.assign(values.begin(), values.end());
  scheme.targets.label_count = int(values.size());

  if (!scheme.targets.regions) {
    declared.push_back(background.value_or(Declared{"background", {0}}));
    std::ranges::sort(declared, {}, [](const Declared& d) { return *d.values.begin(); });
  }
  for (const Declared& entry : declared) {
    scheme.output_names.push_back(entry.name);
    std::vector<int>& members = scheme.targets.labels_of_output.emplace_back();
    for (const int value : entry.values) members.push_back(scheme.label_of(value));
  }
  if (scheme.targets.regions)
    scheme.painted_values = parse_painted_values(regions_class_order, scheme);
  return scheme;
}

Json LabelScheme::to_json() const {
  Json labels = Json::object();
  if (targets.regions) labels["background"] = 0;
  for (int output = 0; output < targets.outputs(); ++output) {
    const std::vector<int> members = values_of_output(output);
    labels[output_names[output]] = members.size() == 1 ? Json(members[0]) : Json(members);
  }
  if (targets.ignored_label >= 0) labels["ignore"] = values.back();
  return {{"labels", labels}, {"regions_class_order", painted_values}};
}

int LabelScheme::label_of(int value) const {
  const auto found = std::ranges::lower_bound(values, value);
  return found != values.end() && *found == value ? int(found - values.begin()) : -1;
}

std::vector<int> LabelScheme::values_of_output(int output) const {
  std::vector<int> members;
  for (const int label : targets.labels_of_output[output]) members.push_back(values[label]);
  return members;
}

bool same_classes(const LabelScheme& a, const LabelScheme& b) {
  return a.targets.regions == b.targets.regions &&
         std::ranges::equal(a.output_names, b.output_names, same_name);
}

MirrorPairs MirrorPairs::parse(const Json& pairs, const LabelScheme& scheme) {
  MirrorPairs result;
  result.labels.resize(scheme.values.size());
  result.listed.resize(scheme.values.size());
  std::iota(result.labels.begin(), result.labels.end(), 0);
  for (const Json& pair : pairs.is_null() ? Json::array() : pairs) {
    const bool two = pair.is_array() && pair.size() == 2;
    const int left = two ? label_named(pair[0], scheme) : -1;
    const int right = two ? label_named(pair[1], scheme) : -1;
    if (std::min(left, right) <= 0 || std::max(left, right) == scheme.targets.ignored_label ||
        result.listed[left] || result.listed[right]) {
      refuse(
          "augmentation.mirror_pairs has {}. Write each pair as [left, right], and use each of "
          "these classes at most once: {}",
          to_json_text(pair), short_list(scheme.output_names));
    }
    std::swap(result.labels[left], result.labels[right]);
    result.listed[left] = result.listed[right] = true;
  }

  const auto& outputs = scheme.targets.labels_of_output;
  for (size_t output = 0; output < outputs.size(); ++output) {
    std::vector<int> mirror_image;
    for (const int label : outputs[output]) mirror_image.push_back(result.labels[label]);
    std::ranges::sort(mirror_image);
    const auto partner = mirror_image == outputs[output] ? outputs.begin() + int(output)
                                                         : std::ranges::find(outputs, mirror_image);
    if (partner == outputs.end()) {
      refuse(
          "under augmentation.mirror_pairs, the mirror image of the region \"{}\" is not a region. "
          "Declare it, or set augmentation.mirror_axes to []",
          scheme.output_names[output]);
    }
    result.outputs.push_back(int32_t(partner - outputs.begin()));
  }
  return result;
}

std::vector<int16_t> predicted_labels(std::span<const uint16_t> values, const LabelScheme& scheme) {
  std::vector<int16_t> labels(values.size());
  std::ranges::transform(values, labels.begin(), [&](uint16_t value) {
    return int16_t(value == 0 ? 0 : std::max(scheme.label_of(value), 0));
  });
  return labels;
}

}  // namespace ingot::segmentation
