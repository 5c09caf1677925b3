// Reads nnU-Net's plans files, its postprocessing.json and its command-line flags.
#include "io/console.h"
#include "io/text.h"
#include "io/volume/volume.h"
#include "models/run_files.h"
#include "models/segmentation/postprocessing.h"
#include "models/unet/family.h"

namespace ingot::unet {
namespace {

// In the order of Normalisation::Scheme.
constexpr std::array kNormaliserNames{"ZScoreNormalization", "CTNormalization", "NoNormalization",
                                      "RescaleTo01Normalization", "RGBTo01Normalization"};

// The only values that Ingot supports. They are also nnU-Net's defaults for a missing key.
constexpr std::string_view kSupported = R"({
  "preprocessor_name": "DefaultPreprocessor",
  "previous_stage": null,
  "resampling_fn_data": "resample_data_or_seg_to_shape",
  "resampling_fn_seg": "resample_data_or_seg_to_shape",
  "resampling_fn_probabilities": "resample_data_or_seg_to_shape",
  "resampling_fn_data_kwargs": {"order": 3, "order_z": 0, "force_separate_z": null},
  "resampling_fn_seg_kwargs": {"order": 1, "order_z": 0, "force_separate_z": null},
  "resampling_fn_probabilities_kwargs": {"order": 1, "order_z": 0, "force_separate_z": null},
  "UNet_class_name": "PlainConvUNet",
  "architecture": {
    "network_class_name": "dynamic_network_architectures.architectures.unet.PlainConvUNet",
    "arch_kwargs": {
      "conv_op": "torch.nn.modules.conv.Conv3d", "conv_bias": true, "dropout_op": null,
      "norm_op": "torch.nn.modules.instancenorm.InstanceNorm3d",
      "norm_op_kwargs": {"eps": 1e-5, "affine": true},
      "nonlin": "torch.nn.LeakyReLU", "nonlin_kwargs": {"negative_slope": 0.01},
      "nonlin_first": false}}})";

// Returns a member as a T, and names its key if it is missing or of another type.
template <class T = Json>
T member(const Json& object, const std::string& key, const char* expected = "") {
  if (!object.is_object() || !object.contains(key))
    refuse("is not a whole nnU-Net plans file: it has no {}. Plan the data set again", key);
  try {
    return object[key].get<T>();
  } catch (const Json::exception&) {
    refuse("its {} is {:.80}, but must be {}. Correct it", key, to_json_text(object[key]),
           expected);
  }
}

Json section(const Json& object, const std::string& key) {
  const Json own = member(object, key);
  if (own.is_object()) return own;
  refuse("its {} is {:.80}, but must hold keys. Correct it", key, to_json_text(own));
}

// Returns an item of a list that has one for each stage or channel.
template <class T>
T item(const Json& object, const std::string& key, size_t index, const char* expected) {
  const auto list = member<std::vector<T>>(object, key, expected);
  if (index < list.size()) return list[index];
  refuse("its {} has {} entries, and needs at least {}. Correct it", key, list.size(), index + 1);
}

Json with_parents(const Json& configurations, std::string name) {
  Json merged = Json::object();
  for (size_t depth = 0; depth < configurations.size(); ++depth) {
    if (!configurations.contains(name)) break;
    Json own = section(configurations, name);
    const std::optional parent =
        own.value("inherits_from", Json()).is_null()
            ? std::nullopt
            : std::optional(member<std::string>(own, "inherits_from", "a configuration's name"));
    own.update(merged);
    merged = std::move(own);
    if (!parent) return merged;
    name = *parent;
  }
  std::vector<std::string> known;
  for (const auto& [key, unused] : configurations.items()) known.push_back(key);
  refuse("has no configuration \"{}\" to build on. Set plan.configuration to one of {}", name,
         short_list(known));
}

void check_supported(const Json& configuration) {
  const Json supported = Json::parse(kSupported).flatten();
  for (const auto& [key, value] : supported.items()) {
    const Json::json_pointer place(key);
    if (const Json given = configuration.contains(place) ? configuration[place] : value;
        given != value) {
      refuse("its {} is {}, and Ingot computes only {}. Use the default planner's 3d_fullres",
             key.substr(1), to_json_text(given), to_json_text(value));
    }
  }
}

// Before version 2.3, nnU-Net kept the architecture in the configuration itself, under other names.
std::vector<Stage> stages_in(const Json& configuration) {
  const bool old = !configuration.contains("architecture");
  const Json network =
      old ? configuration : section(section(configuration, "architecture"), "arch_kwargs");
  for (const char* key :
       {old ? "n_conv_per_stage_encoder" : "n_conv_per_stage", "n_conv_per_stage_decoder"}) {
    if (std::ranges::any_of(member(network, key), [](const Json& count) { return count != 2; }))
      refuse("its {} is {}, and Ingot's stages have two convolutions", key,
             to_json_text(network.at(key)));
  }
  constexpr const char* kTriples = "a list of three whole numbers for each stage";
  const auto kernels =
      member<std::vector<Index3>>(network, old ? "conv_kernel_sizes" : "kernel_sizes", kTriples);
  const auto number = [&](const char* key) { return member<double>(network, key, "a number"); };
  std::vector<Stage> stages;
  for (size_t s = 0; s < std::min<size_t>(kernels.size(), kMaxStages + 1); ++s) {
    const double features =
        old ? std::min(std::ldexp(number("UNet_base_num_features"), int(s)),
                       number("unet_max_num_features"))
            : item<double>(network, "features_per_stage", s, "a list of numbers");
    stages.push_back(
        {int(std::clamp(features, 0.0, 1e6)), kernels[s],
         item<Index3>(network, old ? "pool_op_kernel_sizes" : "strides", s, kTriples)});
  }
  return stages;
}

Normalisation normalisation_in(const Json& plans, const Json& configuration,
                               const std::string& name, size_t channel) {
  const auto* const found = std::ranges::find(kNormaliserNames, name);
  if (found == kNormaliserNames.end())
    refuse("normalises by {}, and Ingot knows {}", name, fmt::join(kNormaliserNames, ", "));
  Normalisation params{
      Normalisation::Scheme(found - kNormaliserNames.begin()),
      item<bool>(configuration, "use_mask_for_norm", channel, "a list of true or false")};
  if (params.scheme != Normalisation::Scheme::ct) return params;
  const Json statistics = section(section(plans, "foreground_intensity_properties_per_channel"),
                                  std::to_string(channel));
  const auto number = [&](const char* key) { return member<double>(statistics, key, "a number"); };
  return {params.scheme,  params.masked, number("percentile_00_5"), number("percentile_99_5"),
          number("mean"), number("std")};
}

}  // namespace

Plan plan_in(const Json& plans, const std::string& configuration) {
  constexpr const char* kTriple = "a list of three numbers";
  const Json chosen = with_parents(section(plans, "configurations"), configuration);
  check_supported(chosen);
  if (member<std::vector<int>>(chosen, "patch_size", kTriple).size() != 3)
    refuse("its {} is not 3D. Use 3d_fullres", configuration);
  Plan plan{{member<Index3>(plans, "transpose_forward", kTriple),
             member<Vector3>(chosen, "spacing", kTriple)},
            member<Index3>(chosen, "patch_size", kTriple),
            stages_in(chosen),
            chosen.contains("batch_size") ? member<int>(chosen, "batch_size", "a number") : 2,
            chosen.contains("batch_dice") && member<bool>(chosen, "batch_dice", "true or false")};
  const auto schemes =
      member<std::vector<std::string>>(chosen, "normalization_schemes", "a list of names");
  if (schemes.size() > kMaxChannels) refuse("has over {} channels. Use fewer", kMaxChannels);
  for (size_t c = 0; c < schemes.size(); ++c)
    plan.preprocessing.channels.push_back(normalisation_in(plans, chosen, schemes[c], c));
  if (!is_valid(plan, schemes.size()) || plan.batch < 1)
    refuse(
        "its {} is not a network that can be built. Check that its strides divide its patch_size",
        configuration);
  return plan;
}

std::optional<Configuration> from_nnunet(const Json& tree, const fs::path& source) {
  if (const auto steps =
          with_context(source, [&] { return segmentation::postprocessing_in(tree); }))
    return Configuration{{{"prediction.keep_largest", *steps}}};
  if (!tree.contains("configurations") || !tree.contains("transpose_forward")) return std::nullopt;
  const fs::path file = fs::absolute(source);
  Configuration plans{{{"plan.file", file}}};
  if (const fs::path splits = find_child(file.parent_path(), "splits_final.json");
      fs::exists(splits)) {
    note("the folds are those of {}", splits.string());
    plans.settings["data.splits"] = splits;
  }
  return plans;
}

std::vector<UpstreamFlag> nnunet_flags() {
  using enum UpstreamFlag::Takes;
  using enum UpstreamFlag::For;
  return {{"--pretrained_weights", "As --pretrained", "-pretrained_weights"},
          {"--save_probabilities", "Writes NAME.npz and NAME.pkl beside each mask", "", nothing,
           prediction},
          {"--disable_tta", "Predicts without mirroring", "", nothing, prediction},
          {"--step_size", "The largest step between windows, in patches", "-step_size", word,
           prediction}};
}

FlagEffects effects_of(const UpstreamCall& call, const std::string& /*family*/) {
  FlagEffects effects;
  for (const auto& [flag, words] : call.flags) {
    const auto set = [&, name = flag](const char* key, const Json& value) {
      effects.settings.emplace_back(name, Json{{key, value}});
    };
    if (flag == "--pretrained_weights") set("pretrained", in_place_of_pytorch(words.at(0)));
    if (flag == "--save_probabilities") set("prediction.save_probabilities", true);
    if (flag == "--disable_tta") set("prediction.mirror", false);
    if (flag == "--step_size") set("prediction.window_step", words.at(0));
  }
  return effects;
}

}  // namespace ingot::unet
