#include "models/segmentation/patient_rule.h"

#include <regex>

#include "io/text.h"
#include "models/model_file.h"

namespace ingot::segmentation {
namespace {

// The patient in BIDS's sub-01_ses-2, ACDC's patient001_frame12 and BraTS's BraTS-GLI-00005-001.
constexpr const char* kKnownPatterns =
    R"((?:^|[^a-z0-9])(?:(sub-[a-z0-9]+)|(patient\d+)_(?:frame\d+|e[ds](?![a-z]))|)"
    R"((brats-[a-z]+-\d+)-\d+))";
// std::regex recurses for each character, and no file's name is longer.
constexpr size_t kLongestName = 255;

}  // namespace

struct PatientRule::Pattern : std::regex {
  using std::regex::basic_regex;
};

PatientRule::PatientRule(Setting given) : setting(std::move(given)) {
  if (setting.value == kLocalPath) setting.value = "auto";  // a model that is away from its run
  if (setting.text().empty() || same_name(setting.text(), "none")) return;
  try {
    pattern_ = std::make_shared<Pattern>(setting.is_auto() ? kKnownPatterns : setting.text(),
                                         std::regex::icase);
  } catch (const std::regex_error&) {
    setting.reject("auto, none, or a regular expression such as ^(.+)_visit");
  }
}

// The patient is what the pattern's groups match, or all that it matches if it has none.
std::string PatientRule::patient_in(const std::string& name) const {
  const std::string start = name.substr(0, kLongestName);
  std::smatch match;
  if (is_off() || !std::regex_search(start, match, *pattern_)) return {};
  std::string patient = match.size() == 1 ? match.str() : "";
  for (size_t group = 1; group < match.size(); ++group) patient += match.str(group);
  return lowercase(patient);
}

}  // namespace ingot::segmentation
