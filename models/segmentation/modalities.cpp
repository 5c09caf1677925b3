#include "models/segmentation/modalities.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string.hpp>

#include "engine/error.h"
#include "io/text.h"

namespace ingot::segmentation {
namespace {

// By the last word that names a sequence. Within a name, T1 may begin a longer one such as
// "t1_post", and T2 a FLAIR's such as "t2_dark_fluid".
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

}  // namespace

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

void check_same_modality(const std::string& subject, const std::string& given,
                         const std::string& trained) {
  const std::optional<std::string> wanted = brats_modality(trained);
  const std::optional<std::string> named = wanted ? kind_named_in(given, *wanted) : std::nullopt;
  if (!named || named == wanted) return;
  refuse(
      "{}: is named as \"{}\", and the network was trained on \"{}\". Give that channel, or pass "
      "--set data.ignore_channel_mismatch=true",
      subject, *named, trained);
}

}  // namespace ingot::segmentation
