#include "models/segmentation/names.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string.hpp>
#include <regex>

#include "engine/error.h"
#include "io/text.h"

namespace ingot::segmentation {
namespace {

// Whether two names differ only in a letter for the side, as lkidney and rkidney or rein_G and
// rein_D do. Neither name alone would show a side.
bool differ_by_a_sides_letter(const std::string& first, const std::string& second) {
  const auto [one, other] = std::ranges::mismatch(first, second);
  if (one == first.end() || other == second.end() ||
      !std::equal(one + 1, first.end(), other + 1, second.end()))
    return false;
  const std::string letters{std::min(*one, *other), std::max(*one, *other)};
  return letters == "lr" || letters == "dg" || letters == "ds";
}

// Returns the last MRI sequence that the name mentions, or nothing if it may mean `trained`. T1 may
// begin a longer name such as "t1_post", and T2 a FLAIR's such as "t2_dark_fluid".
std::optional<std::string> kind_named_in(const std::string& name, const std::string& trained) {
  if (const std::optional<std::string> last = brats_kind(name)) return last;
  std::vector<std::string> words;
  boost::split(words, name, boost::is_any_of("_-. "));
  std::optional<std::string> found;
  for (const std::string& word : words) {
    const std::optional<std::string> kind = brats_modality(word);
    if (kind == trained || (kind == "t1" && trained == "t1ce") ||
        (kind == "t2" && trained == "flair"))
      return std::nullopt;
    if (kind) found = kind;
  }
  return found;
}

constexpr Organ kOtherOrgan{{}, 2};
constexpr std::array<Organ, kFlareClasses - 1> kOrgans{{
    {{"liver"}, 5},
    {{"right kidney", "kidney right"}, 3},
    {{"spleen"}, 3},
    {{"pancreas"}, 5},
    {{"aorta"}, 2, true},
    {{"inferior vena cava", "ivc", "postcava"}, 2, true},
    {{"right adrenal gland"}, 2},
    {{"left adrenal gland"}, 2},
    {{"gallbladder"}, 2},
    {{"oesophagus", "esophagus"}, 3, true},
    {{"stomach"}, 5},
    {{"duodenum"}, 7},
    {{"left kidney", "kidney left", "kidney"}, 3},
}};

}  // namespace

bool names_a_side(const std::string& name) {
  // ParotidL and LKidney are two words each. L1, a vertebra, is one.
  static const std::regex hump("([a-z0-9](?=[A-Z])|[A-Z](?=[A-Z][a-z]))");
  const std::string words = lowercase(std::regex_replace(name.substr(0, 1000), hump, "$1 "));
  // These patterns avoid \b, which libstdc++ cannot match on several threads at once.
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

const std::vector<std::string>& brats_modalities() {
  static const std::vector<std::string> names{"flair", "t1", "t1ce", "t2"};
  return names;
}

std::optional<std::string> brats_modality(const std::string& name) {
  // As BraTS 2023 and the Decathlon spell them.
  constexpr std::array kOtherNames{std::array{"t2f", "flair"}, std::array{"t1n", "t1w"},
                                   std::array{"t1c", "t1gd"}, std::array{"t2w", "t2w"}};
  for (size_t i = 0; i < kOtherNames.size(); ++i) {
    const auto is_it = [&](std::string_view known) { return same_name(name, known); };
    if (is_it(brats_modalities()[i]) || std::ranges::any_of(kOtherNames[i], is_it))
      return brats_modalities()[i];
  }
  return std::nullopt;
}

std::optional<std::string> brats_kind(const std::string& stem) {
  const std::string suffix = stem.substr(stem.find_last_of("_-") + 1);
  return same_name(suffix, kBratsMask) ? kBratsMask : brats_modality(suffix);
}

bool same_channel(const std::string& a, const std::string& b) {
  return same_name(brats_modality(a).value_or(a), brats_modality(b).value_or(b));
}

std::optional<std::string> other_modality(const std::string& given, const std::string& trained) {
  const std::optional<std::string> wanted = brats_modality(trained);
  const std::optional<std::string> named = wanted ? kind_named_in(given, *wanted) : std::nullopt;
  return named == wanted ? std::nullopt : named;
}

void check_same_modality(const std::string& subject, const std::string& given,
                         const std::string& trained) {
  const std::optional<std::string> named = other_modality(given, trained);
  if (!named) return;
  refuse(
      "{}: is named as \"{}\", and the network was trained on \"{}\". Give that channel, or pass "
      "--set data.ignore_channel_mismatch=true",
      subject, *named, trained);
}

const Organ& organ_named(const std::string& name) {
  for (const Organ& organ : kOrgans) {
    for (const std::string_view known : organ.names) {
      if (!known.empty() && same_name(known, name)) return organ;
    }
  }
  return kOtherOrgan;
}

LabelScheme flare_scheme(int classes) {
  Json labels{{"background", 0}};
  for (int value = 1; value < classes; ++value) {
    const bool is_organ = classes == kFlareClasses;
    labels[is_organ ? std::string(kOrgans[value - 1].names[0]) : fmt::format("class {}", value)] =
        value;
  }
  return LabelScheme::parse(labels, nullptr);
}

}  // namespace ingot::segmentation
