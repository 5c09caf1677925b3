#include "models/unet/plan.h"

#include "io/text.h"
#include "io/volume/volume.h"

namespace ingot::unet {
namespace {

// In the order of Normalisation::Scheme, and spelt as the channel names that select them.
constexpr std::array kSchemeNames{"zscore", "ct", "nonorm", "rescale_to_0_1", "rgb_to_0_1"};

Json to_json(const Normalisation& n) {
  Json tree{{"scheme", kSchemeNames[size_t(n.scheme)]}, {"masked", n.masked}};
  if (n.scheme == Normalisation::Scheme::ct) {
    tree.update(
        {{"lowest", n.lowest}, {"highest", n.highest}, {"mean", n.mean}, {"deviation", n.stddev}});
  }
  return tree;
}

Normalisation normalisation_from(const Json& tree) {
  const std::string name = tree.at("scheme");
  Normalisation n{Normalisation::scheme_of(name), tree.at("masked").get<bool>()};
  if (n.scheme == Normalisation::Scheme::ct)
    n = {n.scheme,           n.masked,        tree.at("lowest"),
         tree.at("highest"), tree.at("mean"), tree.at("deviation")};
  if (name != kSchemeNames[size_t(n.scheme)] || n.lowest > n.highest || n.stddev < 0)
    refuse("its description has an impossible normalisation. Restore it from a copy");
  return n;
}

}  // namespace

bool is_valid(const Plan& plan, size_t channels) {
  const Preprocessing& preprocessing = plan.preprocessing;
  bool valid = std::ranges::is_permutation(preprocessing.transpose, Index3{0, 1, 2}) &&
               std::ranges::min(preprocessing.spacing) > 0 && channels > 0 &&
               preprocessing.channels.size() == channels && plan.stages.size() >= 2 &&
               plan.stages.size() <= 32 && std::ranges::min(plan.patch) > 0 &&
               std::ranges::max(plan.patch) <= 1 << 16 && volume(plan.patch) <= kMaxVoxels &&
               plan.stages[0].stride == Index3{1, 1, 1};
  Index3 size = plan.patch;
  for (const Stage& stage : plan.stages) {
    valid = valid && stage.features > 0 && stage.features <= 4096;
    for (int a = 0; a < 3 && valid; ++a) {
      valid = (stage.kernel[a] == 1 || stage.kernel[a] == 3) && stage.stride[a] > 0 &&
              size[a] % stage.stride[a] == 0;
      if (valid) size[a] /= stage.stride[a];
    }
  }
  return valid;
}

Normalisation::Scheme Normalisation::scheme_of(std::string channel_name) {
  std::erase_if(channel_name, [](unsigned char c) {
    return std::isalnum(c) == 0;
  });  // such as a pasted no-break space
  const auto* const found =
      std::ranges::find_if(kSchemeNames, [&](auto name) { return same_name(name, channel_name); });
  return found == kSchemeNames.end() ? Scheme::z_score : Scheme(found - kSchemeNames.begin());
}

Json to_json(const Preprocessing& preprocessing) {
  Json channels = Json::array();
  for (const Normalisation& channel : preprocessing.channels) channels.push_back(to_json(channel));
  return {{"transpose", preprocessing.transpose},
          {"spacing", preprocessing.spacing},
          {"normalisation", channels}};
}

Json Description::to_json() const {
  Json tree{{"channel_names", channel_names}};
  tree.update(scheme.to_json());
  tree.update(unet::to_json(plan.preprocessing));
  tree.update({{"patch", plan.patch}, {"batch_size", plan.batch}, {"batch_dice", plan.batch_dice}});
  for (const Stage& stage : plan.stages) {
    tree["features"].push_back(stage.features);
    tree["kernels"].push_back(stage.kernel);
    tree["strides"].push_back(stage.stride);
  }
  tree["orientation"] = orientation;
  tree["lateral_mirroring"] = lateral_mirroring;
  tree["held_out"] = held_out;
  return tree;
}

Description Description::from_json(const Json& tree) {
  Plan plan{{tree.at("transpose").get<Index3>(), tree.at("spacing").get<Vector3>()},
            tree.at("patch").get<Index3>(),
            {},
            tree.at("batch_size").get<int>(),
            tree.at("batch_dice").get<bool>()};
  for (const Json& channel : tree.at("normalisation"))
    plan.preprocessing.channels.push_back(normalisation_from(channel));
  for (size_t s = 0; s < tree.at("features").size(); ++s) {
    plan.stages.push_back({tree.at("features").at(s).get<int>(),
                           tree.at("kernels").at(s).get<Index3>(),
                           tree.at("strides").at(s).get<Index3>()});
  }
  if (!is_valid(plan, tree.at("channel_names").size()) ||
      !(tree.value("lateral_mirroring", true) ||
        is_orientation(tree.at("orientation").get<std::string>()))) {
    refuse("it describes a network that cannot be built. Restore it from a copy");
  }
  return {tree.at("channel_names").get<std::vector<std::string>>(),
          segmentation::LabelScheme::parse(tree.at("labels"), &tree.at("regions_class_order")),
          plan,
          tree.at("held_out").get<std::vector<std::string>>(),
          tree.at("orientation").get<std::string>(),
          tree.value("lateral_mirroring", true)};
}

}  // namespace ingot::unet
