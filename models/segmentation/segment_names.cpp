#include "models/segmentation/segment_names.h"

#include <algorithm>
#include <climits>

#include "io/image/picture.h"
#include "io/text.h"

namespace ingot::segmentation {
namespace {

using NameWords = std::vector<std::string>;

// Splits at punctuation, and between letters and digits.
NameWords name_words(const std::string& name) {
  NameWords words;
  for (int before = 0; const unsigned char c : lowercase(name)) {
    const int kind = std::isdigit(c) ? 1 : (std::isalpha(c) || c > 127 ? 2 : 0);
    if (kind != std::exchange(before, kind) && kind != 0) words.emplace_back();
    if (kind != 0) words.back() += char(c);
  }
  return words;
}

bool is_placeholder_name(const std::string& name) {
  static constexpr std::array kPlaceholders{"segment",    "class", "label",
                                            "foreground", "mask",  "roi"};
  return std::ranges::all_of(name_words(name), [](const std::string& word) {
    return parse_integer(word) || std::ranges::count(kPlaceholders, word) > 0;
  });
}

// One word may abbreviate the other, or end otherwise, as tumor and tumour do.
bool are_alike(const std::string& a, const std::string& b) {
  const auto common = size_t(std::ranges::mismatch(a, b).in1 - a.begin());
  const size_t shorter = std::min(a.size(), b.size());
  return !parse_integer(a) && (common == shorter || (common >= 4 && common + 1 == shorter));
}

// Returns 0 unless each word has a like one in the other name, and more for each that is equal.
int name_similarity(const std::string& a, const std::string& b) {
  if (same_name(a, b)) return INT_MAX;
  const NameWords first = name_words(a);
  NameWords unpaired = name_words(b);
  int similarity = 0;
  for (const std::string& word : first) {
    auto partner = std::ranges::find(unpaired, word);
    similarity += partner == unpaired.end() ? 1 : 2;
    if (partner == unpaired.end())
      partner = std::ranges::find_if(unpaired, std::bind_front(are_alike, word));
    if (partner == unpaired.end()) return 0;
    unpaired.erase(partner);
  }
  return unpaired.empty() ? similarity : 0;
}

struct NamedValues {
  std::string name;
  std::vector<int> values;
  int similarity;
};

// Returns the classes whose names are most like this one, or none if no name is like it at all.
std::vector<NamedValues> classes_named(const std::string& name, const LabelScheme& scheme) {
  std::vector<NamedValues> classes;
  const auto add = [&](const std::string& own, const std::vector<int>& values) {
    classes.push_back({own, values, name_similarity(name, own)});
  };
  for (int output = 0; output < scheme.targets.outputs(); ++output)
    add(scheme.output_names[output], scheme.values_of_output(output));
  if (scheme.targets.ignored_label >= 0) add("ignore", {scheme.values.back()});
  const int best = std::ranges::max(classes, {}, &NamedValues::similarity).similarity;
  std::erase_if(classes,
                [&](const NamedValues& one) { return one.similarity < best || best == 0; });
  return classes;
}

// Returns "" for a value that has no name of its own.
std::string name_of_value(int value, const LabelScheme& scheme) {
  const int label = scheme.label_of(value);
  if (label < 0 || scheme.targets.regions) return {};
  return label == scheme.targets.ignored_label ? "ignore" : scheme.output_names[label];
}

}  // namespace

void check_segment_name(const Segment& segment, const LabelScheme& scheme) {
  if (is_placeholder_name(segment.name)) return;
  const std::vector<NamedValues> named = classes_named(segment.name, scheme);
  if (std::ranges::any_of(named, [&](const NamedValues& one) {
        return std::ranges::count(one.values, segment.value) > 0;
      }))
    return;
  if (!named.empty()) {
    refuse(
        "its segment \"{:.40}\" has the value {}, and the data set gives \"{}\" {}. Put the "
        "segments in the "
        "data set's order, and save it again",
        segment.name, segment.value, named[0].name, fmt::join(named[0].values, " or "));
  }
  if (const std::string declared = name_of_value(segment.value, scheme);
      !is_placeholder_name(declared)) {
    refuse(
        "its segment \"{:.40}\" has the value {}, which the data set calls \"{}\". If they are the "
        "same, give both one name",
        segment.name, segment.value, declared);
  }
}

std::vector<int> values_of_layered(std::span<const Segment> segments, const LabelScheme& scheme) {
  std::map<int, int> uses;
  for (const Segment& segment : segments) ++uses[segment.value];
  std::vector<int> values;
  for (const Segment& segment : segments) {
    const std::vector<NamedValues> named = classes_named(segment.name, scheme);
    if (named.size() == 1 && named[0].values.size() == 1) {
      values.push_back(named[0].values[0]);
    } else if (uses[segment.value] == 1) {
      check_segment_name(segment, scheme);
      values.push_back(segment.value);
    } else {
      refuse(
          "keeps its segments in layers, so their names must say which class each is, and "
          "\"{:.40}\" "
          "does not. Name it as one of {}",
          segment.name, short_list(scheme.output_names));
    }
  }
  return values;
}

std::vector<Segment> segments_of(const LabelScheme& scheme) {
  const int first = scheme.targets.first_foreground_output();
  std::map<int, Segment> by_value;
  for (int output = first; output < scheme.targets.outputs(); ++output) {
    const std::vector<int> values = scheme.values_of_output(output);
    const int value = scheme.targets.regions ? scheme.painted_values[output] : values[0];
    // Smaller regions are painted over a region, so its value marks only what they leave.
    by_value[value] = {scheme.output_names[output] + (values.size() > 1 ? " (rest)" : ""), value, 0,
                       class_colour(output - first)};
  }
  std::vector<Segment> segments;
  for (const auto& [value, segment] : by_value) {
    if (value > 0) segments.push_back(segment);
  }
  return segments;
}

}  // namespace ingot::segmentation
