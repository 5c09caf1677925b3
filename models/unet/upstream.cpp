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
  "resampling_fn_data": "resample_data_or_seg_to_shape",
  "resampling_fn_seg": "resample_data_or_seg_to_shape",
  "resampling_fn_probabilities": "resample_data_or_seg_to_shape",
  "resampling_fn_data_kwargs": {"order": 3, "order_z": 0, "force_separate_z": null},
  "resampling_fn_seg_kwargs": {"order": 1, "order_z": 0, "force_separate_z": null},
  "resampling_fn_probabilities_kwargs": {"order": 1, "order_z": 0, "force_separate_z": null},
  "architecture": {
    "arch_kwargs": {
      "conv_bias": true, "dropout_op": null, "stem_channels": null, "bottleneck_channels": null,
      "block": null,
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

void check_supported(const Json& configuration, int axes) {
  Json supported = Json::parse(kSupported).flatten();
  supported["/architecture/arch_kwargs/conv_op"] =
      fmt::format("torch.nn.modules.conv.Conv{}d", axes);
  supported["/architecture/arch_kwargs/norm_op"] =
      fmt::format("torch.nn.modules.instancenorm.InstanceNorm{}d", axes);
  for (const auto& [key, value] : supported.items()) {
    const Json::json_pointer place(key);
    if (const Json given = configuration.contains(place) ? configuration[place] : value;
        given != value) {
      refuse(
          "its {} is {}, and Ingot computes only {}. Use a plan that one of nnU-Net's own planners "
          "made",
          key.substr(1), to_json_text(given), to_json_text(value));
    }
  }
}

bool has_residual_encoder(const Json& configuration) {
  constexpr std::string_view kPackage = "dynamic_network_architectures.architectures.";
  std::string name = "PlainConvUNet";
  bool is_stock = true;
  if (configuration.contains("architecture")) {
    name = section(configuration, "architecture").value("network_class_name", Json(name)).dump();
    is_stock = name.find('.') == std::string::npos || name.find(kPackage) == 1;
  } else if (configuration.contains("UNet_class_name")) {
    name = member<std::string>(configuration, "UNet_class_name", "a name");
  }
  std::erase(name, '"');
  const std::string own = name.substr(name.rfind('.') + 1);
  if (is_stock && (own == "PlainConvUNet" || own == "ResidualEncoderUNet"))
    return own != "PlainConvUNet";
  refuse(
      "its network is {:.100}, and Ingot has PlainConvUNet and ResidualEncoderUNet. Use a plan "
      "that one of nnU-Net's own planners made",
      name);
}

// Returns sizes or a spacing with a 1 for the axis that a 2D plan lacks.
template <class T>
std::array<T, 3> in_three_axes(std::vector<T> values, int axes, const char* key) {
  if (std::ssize(values) != axes)
    refuse("its {} has {} axes, and its patch_size {}. Correct it", key, values.size(), axes);
  if (axes == 2) values.insert(values.begin(), 1);
  return {values[0], values[1], values[2]};
}

// Before version 2.3, nnU-Net kept the architecture in the configuration itself, under other names.
std::vector<Stage> stages_in(const Json& configuration, int axes, bool residual) {
  const bool old = !configuration.contains("architecture");
  const Json network =
      old ? configuration : section(section(configuration, "architecture"), "arch_kwargs");
  const auto number = [&](const char* key) { return member<double>(network, key, "a number"); };
  // One number stands for every stage.
  const auto count = [&](const char* key, size_t index) {
    constexpr const char* kCounts = "a list of whole numbers";
    return member(network, key).is_number() ? member<int>(network, key, kCounts)
                                            : item<int>(network, key, index, kCounts);
  };
  const auto sizes = [&](const char* key, size_t index) {
    return in_three_axes(
        item<std::vector<int>>(network, key, index, "a list of whole numbers for each stage"), axes,
        key);
  };
  const char* const kernels = old ? "conv_kernel_sizes" : "kernel_sizes";
  const size_t stage_count = std::min(member(network, kernels).size(), kMaxStages + 1);
  std::vector<Stage> stages;
  for (size_t s = 0; s < stage_count; ++s) {
    const double features =
        old ? std::min(std::ldexp(number("UNet_base_num_features"), int(s)),
                       number("unet_max_num_features"))
            : item<double>(network, "features_per_stage", s, "a list of numbers");
    stages.push_back({int(std::clamp(features, 0.0, 1e6)), sizes(kernels, s),
                      sizes(old ? "pool_op_kernel_sizes" : "strides", s),
                      count(old        ? "n_conv_per_stage_encoder"
                            : residual ? "n_blocks_per_stage"
                                       : "n_conv_per_stage",
                            s)});
    if (s + 1 < stage_count)
      stages.back().decoder_convs = count("n_conv_per_stage_decoder", stage_count - 2 - s);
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

// Takes a planner's class in nnU-Net too.
std::string planner_named(const std::string& name) {
  if (same_name(name, "ExperimentPlanner")) return kPlannerNames[0];
  for (const char* own : kPlannerNames) {
    if (same_name(name, fmt::format("nnUNetPlanner{}", own))) return own;
  }
  return name;
}

}  // namespace

Plan plan_in(const Json& plans, const std::string& configuration) {
  constexpr const char* kNumbers = "a list with a number for each axis";
  const Json chosen = with_parents(section(plans, "configurations"), configuration);
  const auto patch = member<std::vector<int>>(chosen, "patch_size", kNumbers);
  const int axes = int(patch.size());
  if (axes != 2 && axes != 3)
    refuse("its {} is neither 2D nor 3D. Correct its patch_size", configuration);
  const bool residual = has_residual_encoder(chosen);
  check_supported(chosen, axes);
  Plan plan{{.transpose = member<Index3>(plans, "transpose_forward", "a list of three numbers"),
             .spacing = in_three_axes(member<std::vector<double>>(chosen, "spacing", kNumbers),
                                      axes, "spacing"),
             .planar = axes == 2},
            in_three_axes(patch, axes, "patch_size"),
            stages_in(chosen, axes, residual),
            chosen.contains("batch_size") ? member<int>(chosen, "batch_size", "a number") : 2,
            chosen.contains("batch_dice") && member<bool>(chosen, "batch_dice", "true or false"),
            residual,
            !chosen.value("previous_stage", Json()).is_null()};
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
          {"--configuration",
           "2d, 3d_fullres, 3d_lowres or 3d_cascade_fullres, or one of a plans file's"},
          {"--planner", "Such as nnUNetPlannerResEncL", "-pl"},
          {"--trainer", "One of nnU-Net's own, such as nnUNetTrainerNoMirroring", "-tr"},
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
    if (flag == "--configuration") set("plan.configuration", words.at(0));
    if (flag == "--planner") set("plan.planner", planner_named(words.at(0)));
    if (flag == "--trainer") effects.settings.emplace_back(flag, settings_of_trainer(words.at(0)));
    if (flag == "--save_probabilities") set("prediction.save_probabilities", true);
    if (flag == "--disable_tta") set("prediction.mirror", false);
    if (flag == "--step_size") set("prediction.window_step", words.at(0));
  }
  return effects;
}

}  // namespace ingot::unet
