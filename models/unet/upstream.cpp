// Reads nnU-Net's plans files, its postprocessing.json and its command-line flags.
#include "io/console.h"
#include "io/text.h"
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

Json with_parents(const Json& configurations, std::string name) {
  Json merged = Json::object();
  for (size_t depth = 0; depth < configurations.size(); ++depth) {
    if (!configurations.contains(name)) break;
    Json own = configurations.at(name);
    const Json parent = own.value("inherits_from", Json());
    own.update(merged);
    merged = std::move(own);
    if (parent.is_null()) return merged;
    name = parent;
  }
  std::vector<std::string> known;
  for (const auto& [key, unused] : configurations.items()) known.push_back(key);
  refuse("has no configuration \"{}\" to build on. Set plan.configuration to one of {}", name,
         short_list(known));
}

void check_supported(const Json& configuration) {
  const Json supported = Json::parse(kSupported).flatten();
  for (const auto& [key, value] : supported.items()) {
    if (const Json given = configuration.value(Json::json_pointer(key), value); given != value) {
      refuse("its {} is {}, and Ingot computes only {}. Use the default planner's 3d_fullres",
             key.substr(1), to_json_text(given), to_json_text(value));
    }
  }
}

// Before version 2.3, nnU-Net kept the architecture in the configuration itself, under other names.
std::vector<Stage> stages_in(const Json& configuration) {
  const bool old = !configuration.contains("architecture");
  const Json& network = old ? configuration : configuration.at("architecture").at("arch_kwargs");
  for (const char* key :
       {old ? "n_conv_per_stage_encoder" : "n_conv_per_stage", "n_conv_per_stage_decoder"}) {
    if (std::ranges::any_of(network.at(key), [](const Json& count) { return count != 2; }))
      refuse("its {} is {}, and Ingot's stages have two convolutions", key,
             to_json_text(network.at(key)));
  }
  const Json& kernels = network.at(old ? "conv_kernel_sizes" : "kernel_sizes");
  const Json& strides = network.at(old ? "pool_op_kernel_sizes" : "strides");
  std::vector<Stage> stages;
  for (size_t s = 0; s < kernels.size(); ++s) {
    const double features =
        old ? std::min(std::ldexp(network.at("UNet_base_num_features").get<double>(), int(s)),
                       network.at("unet_max_num_features").get<double>())
            : network.at("features_per_stage").at(s).get<double>();
    stages.push_back({int(std::clamp(features, 0.0, 1e6)), kernels.at(s).get<Index3>(),
                      strides.at(s).get<Index3>()});
  }
  return stages;
}

Normalisation normalisation_in(const Json& plans, const Json& configuration, size_t channel) {
  const std::string name = configuration.at("normalization_schemes").at(channel);
  const auto* const found = std::ranges::find(kNormaliserNames, name);
  if (found == kNormaliserNames.end())
    refuse("normalises by {}, and Ingot knows {}", name, fmt::join(kNormaliserNames, ", "));
  Normalisation params{Normalisation::Scheme(found - kNormaliserNames.begin()),
                       configuration.at("use_mask_for_norm").at(channel)};
  if (params.scheme != Normalisation::Scheme::ct) return params;
  const Json& statistics =
      plans.at("foreground_intensity_properties_per_channel").at(std::to_string(channel));
  return {params.scheme,
          params.masked,
          statistics.at("percentile_00_5"),
          statistics.at("percentile_99_5"),
          statistics.at("mean"),
          statistics.at("std")};
}

}  // namespace

Plan plan_in(const Json& plans, const std::string& configuration) {
  try {
    const Json chosen = with_parents(plans.at("configurations"), configuration);
    check_supported(chosen);
    if (chosen.at("patch_size").size() != 3)
      refuse("its {} is not 3D. Use 3d_fullres", configuration);
    Plan plan{{plans.at("transpose_forward").get<Index3>(), chosen.at("spacing").get<Vector3>()},
              chosen.at("patch_size").get<Index3>(),
              stages_in(chosen),
              chosen.value("batch_size", 2),
              chosen.value("batch_dice", false)};
    const size_t channels = chosen.at("normalization_schemes").size();
    for (size_t c = 0; c < channels; ++c)
      plan.preprocessing.channels.push_back(normalisation_in(plans, chosen, c));
    if (!is_valid(plan, channels) || plan.batch < 1)
      refuse(
          "its {} is not a network that can be built. Check that its strides divide its patch_size",
          configuration);
    return plan;
  } catch (const Json::exception& error) {
    refuse("is not a whole nnU-Net plans file: {}. Plan the data set again", error.what());
  }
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
