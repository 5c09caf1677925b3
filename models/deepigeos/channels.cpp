#include "models/deepigeos/channels.h"

#include "io/console.h"
#include "io/text.h"

namespace ingot::deepigeos {
namespace {

bool same_channel(const std::string& a, const std::string& b) {
  return same_name(brats_modality(a).value_or(a), brats_modality(b).value_or(b));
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

void warn_of_other_channel(const std::string& subject, const std::string& given,
                           const std::string& trained) {
  if (same_channel(given, trained)) return;
  warn(fmt::format("{}: its channel is \"{}\", and the network that reads it was trained on \"{}\"",
                   subject, given, trained));
}

int chosen_channel(const Settings& settings, const std::vector<std::string>& names,
                   const std::string& usual) {
  const std::string key = "data.channel";
  if (settings.raw(key).is_number()) return int(settings.integer(key, 0, std::ssize(names) - 1));
  const std::string wanted = settings.is_auto(key) ? usual : settings.text(key);
  const auto is_wanted = [&](const std::string& name) { return same_channel(name, wanted); };
  if (std::ranges::count_if(names, is_wanted) == 1)
    return int(std::ranges::find_if(names, is_wanted) - names.begin());
  if (settings.is_auto(key) && names.size() == 1) return 0;
  settings.reject(
      key, fmt::format("the name of one channel ({}), or its number from 0", short_list(names)));
}

Settings without_trained_channel(Settings settings, const Model& model) {
  if (settings.source_of("data.channel") == model.source)
    settings.override_with({{"data.channel", "auto"}}, "the model");
  return settings;
}

int channel_to_read(const Settings& settings, const Model& model, const Description& description) {
  const Settings own = without_trained_channel(settings, model);
  if (own.is_auto("data.channel")) return description.channel;  // two may share its name
  return chosen_channel(own, description.channel_names, description.channel_name());
}

}  // namespace ingot::deepigeos
