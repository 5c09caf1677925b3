#include "models/deepigeos/config.h"

#include <numbers>

#include "io/console.h"

namespace ingot::deepigeos {

Config::Config(const Settings& settings) : VolumeConfig(settings) {
  if (!is_rnet) return;
  clicks = {
      schema.declare("clicks.smallest_error", Schema::kFreeAtInference).integer(1, 1'000'000),
      schema.declare("clicks.pixels_per_click", Schema::kFreeAtInference).integer(1, 1'000'000)};
}

int Config::chosen_channel(const std::vector<std::string>& names,
                           const std::string& default_name) const {
  if (channel.value.is_number()) return channel.integer(0, int(names.size()) - 1);
  const std::string wanted = channel.is_auto() ? default_name : channel.text();
  const auto is_wanted = [&](const std::string& name) {
    return segmentation::same_channel(name, wanted);
  };
  if (std::ranges::count_if(names, is_wanted) == 1)
    return int(std::ranges::find_if(names, is_wanted) - names.begin());
  if (channel.is_auto() && names.size() == 1) return 0;
  channel.reject(
      fmt::format("the name of one channel ({}), or its number from 0", short_list(names)));
}

int Config::channel_to_read(const ModelFile& model, const Description& description) const {
  // The description keeps the channel's number, because two channels may share its name.
  if (channel.is_auto() || is_inherited(channel, model)) return description.channel;
  return chosen_channel(description.channel_names, description.channel_name());
}

Config Config::for_other_data(const ModelFile& model) const {
  Config config = *this;
  if (is_inherited(channel, model)) config.channel = {channel.key, "auto", "the model"};
  return config;
}

void Config::check_channel(const std::string& subject, const std::string& given,
                           const std::string& trained) const {
  if (segmentation::same_channel(given, trained)) return;
  if (channel.is_auto() && !ignore_channel_mismatch)
    segmentation::check_same_modality(subject, given, trained);
  warn(fmt::format("{}: its channel is \"{}\", and the network that reads it was trained on \"{}\"",
                   subject, given, trained));
}

kernels::AffineParams augmentation_of(const Settings& settings) {
  const std::vector<double> scales = settings["augmentation.scale_range"].numbers(0.1, 10);
  if (scales.size() != 2 || scales[0] > scales[1])
    settings["augmentation.scale_range"].reject("a list of the smallest scale and the largest");
  const double degrees = settings["augmentation.rotation_degrees"].number(0, 180);
  return {float(scales[0]), float(scales[1]), float(degrees * std::numbers::pi / 180),
          float(settings["augmentation.mirror"].number(0, 1))};
}

}  // namespace ingot::deepigeos
