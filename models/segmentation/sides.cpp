#include "models/segmentation/sides.h"

#include <regex>

#include "io/text.h"

namespace ingot::segmentation {
namespace {

// As lkidney and rkidney do, or rein_G and rein_D, where neither alone would show a side.
bool differ_by_a_sides_letter(const std::string& first, const std::string& second) {
  const auto [one, other] = std::ranges::mismatch(first, second);
  if (one == first.end() || other == second.end() ||
      !std::equal(one + 1, first.end(), other + 1, second.end()))
    return false;
  const std::string letters{std::min(*one, *other), std::max(*one, *other)};
  return letters == "lr" || letters == "dg" || letters == "ds";
}

}  // namespace

bool names_a_side(const std::string& name) {
  // ParotidL and LKidney are two words each. L1, a vertebra, is one.
  static const std::regex hump("([a-z0-9](?=[A-Z])|[A-Z](?=[A-Z][a-z]))");
  const std::string words = lowercase(std::regex_replace(name.substr(0, 1000), hump, "$1 "));
  // Without \b, which libstdc++ cannot match on several threads at once.
  static const std::regex false_friends("(^|[^a-z])(cleft|bright)|upright");
  static const std::regex anywhere(
      "left|right|gauche|droit|izquierd|derech|esquerd|direit|sinist|dext[er]|左|右|(л|Л)ев|(п|П)"
      "рав");
  static const std::regex whole_word(
      "(^|[^a-z0-9])("
      "[lr]|[lr][th]|lft|rgt|sin|dex|dx|sx|izq|der|li|re|link[ers]*|recht[ers]*|destr[ao]|"
      "[lr][va][cm]?|[lr][uml]l|lad|lcx|rca|[lr]pa|[lr]k"  // the heart, lobes, vessels and kidneys
      ")($|[^a-z0-9])");
  return std::regex_search(std::regex_replace(words, false_friends, " "), anywhere) ||
         std::regex_search(words, whole_word);
}

std::vector<std::string> sided_classes(const LabelScheme& scheme, const std::vector<bool>& listed) {
  const auto is_listed = [&](int label) { return !listed.empty() && listed[label]; };
  std::vector<std::string> names, in_lower_case;
  std::ranges::transform(scheme.output_names, std::back_inserter(in_lower_case), lowercase);
  for (int output = scheme.targets.first_foreground_output(); output < scheme.targets.outputs();
       ++output) {
    const bool has_twin = std::ranges::any_of(
        in_lower_case, std::bind_front(differ_by_a_sides_letter, in_lower_case[output]));
    if ((has_twin || names_a_side(scheme.output_names[output])) &&
        !std::ranges::all_of(scheme.targets.labels_of_output[output], is_listed))
      names.push_back(scheme.output_names[output]);
  }
  return names;
}

}  // namespace ingot::segmentation
