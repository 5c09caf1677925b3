#include <numeric>

#include "engine/error.h"
#include "io/text.h"
#include "models/star/network.h"

namespace ingot::star {
namespace {

// A built-in scheme. Its lists of points are written as they are in the settings.
struct Definition {
  const char* name;
  int count;
  const char *edges, *pairs, *ocular, *pupil;
  bool by_pupils;
  double threshold;
  float mirror_shift = 0;
};

constexpr Definition k300w{
    "300W",
    68,
    "[0-16, 17-21, 22-26, 27-30, 31-35, [36-41, 36], [42-47, 42], [48-59, 48], [60-67, 60]]",
    "[[0-7, 16-9], [17-21, 26-22], [31-32, 35-34], [36-39, 45-42], [40-41, 47-46], [48-50, 54-52], "
    "[55-56, 59-58], [60-61, 64-63], [65, 67]]",
    "[36, 45]",
    "[36-41, 42-47]",
    false,
    0.05};

constexpr std::array kDefinitions{
    Definition{
        "WFLW", 98,
        "[0-32, [33-41, 33], [42-50, 42], 51-54, 55-59, [60-67, 60], [68-75, 68], [76-87, 76], "
        "[88-95, 88]]",
        "[[0-15, 32-17], [33-37, 46-42], [38-41, 50-47], [55-56, 59-58], [60-64, 72-68], [65-67, "
        "75-73], [76-78, 82-80], [83-84, 87-86], [88-89, 92-91], [93, 95], [96, 97]]",
        "[60, 72]", "[96, 97]", false, 0.1},
    k300w, Definition{"300VW", 68, k300w.edges, k300w.pairs, k300w.ocular, k300w.pupil, false, 0.1},
    Definition{"COFW", 29,
               "[[0, 4, 2, 5, 0], [1, 6, 3, 7, 1], [8, 12, 10, 13, 8], [9, 14, 11, 15], [18, 20, "
               "19, 21, 18], [22, 26, 23, 27, 22], [22, 24, 23, 25, 22]]",
               "[[0, 1], [2, 3], [4-5, 6-7], [8, 9], [10, 11], [12-13, 14-15], [16, 17], [18, 19], "
               "[22, 23]]",
               "[8, 9]", "[16, 17]", true, 0.1, 1}};

const Definition* definition_named(const std::string& name) {
  const auto* found =
      std::ranges::find_if(kDefinitions, [&](auto& d) { return same_name(name, d.name); });
  return found == kDefinitions.end() ? nullptr : found;
}

// Parses a point's index, a range such as 3-7 or 7-3, or a list of those.
Indices indices_in(const Json& group, int count) {
  Indices indices;
  for (const Json& item : group.is_array() ? group : Json::array({group})) {
    std::string text = item.is_string() ? item.get<std::string>() : to_json_text(item);
    std::erase(text, ' ');
    const size_t dash = text.find('-');
    const auto first = parse_integer(text.substr(0, dash));
    const auto last = dash == std::string::npos ? first : parse_integer(text.substr(dash + 1));
    if (!first || !last || std::min(*first, *last) < 0 || std::max(*first, *last) >= count)
      refuse("made of points from 0 to {}, and runs such as 0-{}, which {:.40} is not", count - 1,
             count - 1, text);
    const int step = *first <= *last ? 1 : -1;
    for (auto i = int(*first); i != *last + step; i += step) indices.push_back(i);
    if (std::ssize(indices) > 2 * int64_t{count})
      refuse("made of groups with no more than {} points", 2 * count);
  }
  return indices;
}

std::vector<Indices> groups_in(const Json& list, int count) {
  if (!list.is_array()) refuse("auto, or a list");
  std::vector<Indices> groups;
  for (const Json& group : list) groups.push_back(indices_in(group, count));
  return groups;
}

std::vector<Indices> edges_in(const Json& list, int count) {
  std::vector<Indices> edges = groups_in(list, count);
  if (edges.size() > Scheme::kMaxEdges ||
      std::ranges::any_of(edges, [](auto& e) { return e.size() < 2; }))
    refuse("up to {} edges of two or more points each, such as [0-4, [5-8, 5]]", Scheme::kMaxEdges);
  return edges;
}

Indices opposites_in(const Json& list, int count) {
  if (!list.is_array()) refuse("auto, or a list");
  Indices opposite(count);
  std::iota(opposite.begin(), opposite.end(), 0);
  for (const Json& pair : list) {
    const std::vector<Indices> sides =
        pair.is_array() ? groups_in(pair, count) : std::vector<Indices>{};
    if (sides.size() != 2 || sides[0].size() != sides[1].size())
      refuse("a list of pairs, such as [[0, 1], [2-4, 7-5]]");
    for (size_t i = 0; i < sides[0].size(); ++i) {
      const int a = sides[0][i];
      const int b = sides[1][i];
      if (opposite[a] == b) continue;  // listed both ways
      if (opposite[a] != a || opposite[b] != b)
        refuse("pairs in which no point has two partners, as {} has", opposite[a] != a ? a : b);
      std::swap(opposite[a], opposite[b]);
    }
  }
  return opposite;
}

std::vector<Indices> ends_in(const Json& list, int count) {
  std::vector<Indices> ends = groups_in(list, count);
  if (!ends.empty() &&
      (ends.size() != 2 || ends[0].empty() || ends[1].empty() || ends[0] == ends[1]))
    refuse("two points or two groups of points, such as [36, 45] or [36-41, 42-47]");
  return ends;
}

// Parses a setting with one of the functions above, whose refusals describe the expected value.
template <class Result>
Result setting(const Settings& settings, const std::string& key, int count,
               Result (*parse)(const Json&, int)) {
  try {
    return parse(settings[key].value, count);
  } catch (const InputError& expected) {
    settings[key].reject(expected.what());
  }
}

Scheme built_in(const Definition& d) {
  const auto tree = [&](const char* text) { return parse_yaml(text, d.name); };
  return {d.name,
          d.count,
          edges_in(tree(d.edges), d.count),
          opposites_in(tree(d.pairs), d.count),
          ends_in(tree(d.by_pupils ? d.pupil : d.ocular), d.count),
          d.threshold,
          d.mirror_shift};
}

}  // namespace

Scheme Scheme::from(const Settings& settings, int usual_count) {
  std::vector<std::string> names(kDefinitions.size());
  std::ranges::transform(kDefinitions, names.begin(), &Definition::name);
  names.insert(names.end(), {"auto", "custom"});
  const std::string& name = names[settings["data.definition"].choice(names)];
  const bool counted = !settings["landmarks.count"].is_auto();
  const int count = counted ? settings["landmarks.count"].integer(2, kMaxPoints) : usual_count;
  const auto* known = std::ranges::find_if(
      kDefinitions, [&](auto& d) { return name == "auto" ? d.count == count : name == d.name; });
  Scheme scheme = known == kDefinitions.end() ? Scheme{"custom", count} : built_in(*known);
  if (counted && count != scheme.count)
    settings["landmarks.count"].reject(fmt::format("auto or {}, as {} has", scheme.count, name));
  if (scheme.count < 2 || scheme.count > kMaxPoints)
    refuse("the faces have {} landmarks, and may have from 2 to {}. Check the annotations",
           scheme.count, kMaxPoints);

  if (!settings["landmarks.edges"].is_auto())
    scheme.edges = setting(settings, "landmarks.edges", scheme.count, edges_in);
  if (!settings["landmarks.flip_pairs"].is_auto())
    scheme.opposite = setting(settings, "landmarks.flip_pairs", scheme.count, opposites_in);
  return scheme.measured_as(settings);
}

Scheme Scheme::measured_as(const Settings& settings) const {
  Scheme scheme = *this;
  if (const Definition* asked = definition_named(settings["data.definition"].text())) {
    if (asked->count != count)
      settings["data.definition"].reject(fmt::format("one with the model's {} points", count));
    if (asked != definition_named(name)) scheme.threshold = asked->threshold;
  }
  if (const int norm = settings["metric.norm"].choice({"default", "ocular", "pupil"}); norm > 0) {
    const Definition* known = definition_named(name);
    if (!known)
      settings["metric.norm"].reject("default with points of your own. Set metric.between");
    scheme.between = ends_in(parse_yaml(norm == 1 ? known->ocular : known->pupil, name), count);
  }
  if (!settings["metric.between"].is_auto())
    scheme.between = setting(settings, "metric.between", count, ends_in);
  if (!settings["metric.threshold"].is_auto())
    scheme.threshold = settings["metric.threshold"].number(1e-3, 1);
  return scheme;
}

double Scheme::distance(const Points& points) const {
  if (between.empty()) return square_around(points).side;
  std::array<double, 2> gap{};
  for (const int end : {0, 1}) {
    const double weight = (end == 0 ? 1 : -1) / double(between[end].size());
    for (const int i : between[end])
      gap = {gap[0] + weight * points[i].x, gap[1] + weight * points[i].y};
  }
  return std::hypot(gap[0], gap[1]);
}

std::string Scheme::distance_text() const {
  if (between.empty()) return "the longer side of the landmarks' box";
  const auto end = [](const Indices& group) {
    return fmt::format("{} {}", group.size() == 1 ? "point" : "the mean of points",
                       fmt::join(group, ", "));
  };
  return fmt::format("the distance from {} to {}", end(between[0]), end(between[1]));
}

Json Scheme::to_json() const {
  Json pairs = opposite.empty() ? Json() : Json::array();
  for (int i = 0; i < std::ssize(opposite); ++i) {
    if (i < opposite[i]) pairs.push_back({i, opposite[i]});
  }
  return {{"definition", name},  {"count", count},     {"edges", edges},
          {"flip_pairs", pairs}, {"between", between}, {"threshold", threshold}};
}

Scheme Scheme::from_json(const Json& tree) {
  Scheme scheme{tree.at("definition"), tree.at("count")};
  const Definition* known = definition_named(scheme.name);
  scheme.threshold = tree.at("threshold");
  with_context("its landmarks are damaged, and should be", [&] {
    if (scheme.count < 2 || scheme.count > kMaxPoints || (known && known->count != scheme.count) ||
        scheme.threshold < 1e-3 || scheme.threshold > 1) {
      refuse("a count and a threshold within their limits");
    }
    scheme.edges = edges_in(tree.at("edges"), scheme.count);
    if (!tree.at("flip_pairs").is_null())
      scheme.opposite = opposites_in(tree.at("flip_pairs"), scheme.count);
    scheme.between = ends_in(tree.at("between"), scheme.count);
  });
  return scheme;
}

}  // namespace ingot::star
