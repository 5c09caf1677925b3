#include "models/deepigeos/channels.h"

#include "io/console.h"
#include "io/text.h"

namespace ingot::deepigeos {

void check_data_channel(const Settings& settings, const std::string& subject,
                        const std::string& given, const std::string& trained) {
  if (same_channel(given, trained)) return;
  if (settings.is_auto("data.channel") && !settings.flag("data.ignore_channel_mismatch"))
    segmentation::check_same_modality(subject, given, trained);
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

Settings without_trained_channel(Settings settings, const ModelFile& model) {
  if (settings.source_of("data.channel") == model.source)
    settings.override_with({{"data.channel", "auto"}}, "the model");
  return settings;
}

int channel_to_read(const Settings& settings, const ModelFile& model,
                    const Description& description) {
  const Settings own = without_trained_channel(settings, model);
  if (own.is_auto("data.channel")) return description.channel;  // two may share its name
  return chosen_channel(own, description.channel_names, description.channel_name());
}

}  // namespace ingot::deepigeos
