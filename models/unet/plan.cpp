#include "models/unet/plan.h"

#include "io/console.h"
#include "io/text.h"
#include "io/volume/volume.h"
#include "models/recipes.h"
#include "models/segmentation/names.h"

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

int lateral_network_axis(const Description& description) {
  return description.plan.preprocessing.network_axis(lateral_axis_of(description.orientation));
}

bool keeps_sides_apart(const ModelFile& model) {
  return !read_description<Description>(model).lateral_mirroring ||
         !stored_settings(model.settings, model.source)["augmentation.mirror_pairs"].value.empty();
}

}  // namespace

bool is_valid(const Plan& plan, size_t channels) {
  const Preprocessing& preprocessing = plan.preprocessing;
  bool valid = std::ranges::is_permutation(preprocessing.transpose, Index3{0, 1, 2}) &&
               std::ranges::min(preprocessing.spacing) > 0 && channels > 0 &&
               preprocessing.channels.size() == channels && plan.stages.size() >= 2 &&
               plan.stages.size() <= kMaxStages && std::ranges::min(plan.patch) > 0 &&
               std::ranges::max(plan.patch) <= 1 << 16 && volume(plan.patch) <= kMaxVoxels &&
               plan.stages[0].stride == Index3{1, 1, 1};
  Index3 size = plan.patch;
  for (const Stage& stage : plan.stages) {
    valid = valid && stage.features > 0 && stage.features <= 4096 &&
            std::min(stage.blocks, stage.decoder_convs) > 0 &&
            std::max(stage.blocks, stage.decoder_convs) <= kMaxBlocks &&
            (!plan.residual || std::ranges::max(stage.stride) <= 2) &&
            (!preprocessing.planar || (plan.patch[0] == 1 && stage.kernel[0] == 1));
    for (int a = 0; a < 3 && valid; ++a) {
      valid = (stage.kernel[a] == 1 || stage.kernel[a] == 3) && stage.stride[a] > 0 &&
              size[a] % stage.stride[a] == 0;
      if (valid) size[a] /= stage.stride[a];
    }
  }
  return valid;
}

Normalisation::Scheme Normalisation::scheme_of(std::string channel_name) {
  // A pasted name may hold invisible characters, such as a no-break space.
  std::erase_if(channel_name, [](unsigned char c) { return std::isalnum(c) == 0; });
  const auto* const found =
      std::ranges::find_if(kSchemeNames, [&](auto name) { return same_name(name, channel_name); });
  return found == kSchemeNames.end() ? Scheme::z_score : Scheme(found - kSchemeNames.begin());
}

Index3 Preprocessing::patch_of(const Index3& in_file_order) const {
  Index3 patch = transposed(in_file_order);
  if (!planar) return patch;
  if (patch[0] > 1 && std::ranges::min(patch) == 1)
    refuse(
        "its slices lie across {}, and plan.patch is flat along another axis. Give it as [z, y, x]",
        "zyx"[transpose[0]]);
  patch[0] = 1;
  return patch;
}

Json to_json(const Preprocessing& preprocessing) {
  Json channels = Json::array();
  for (const Normalisation& channel : preprocessing.channels) channels.push_back(to_json(channel));
  Json tree{{"transpose", preprocessing.transpose},
            {"spacing", preprocessing.spacing},
            {"normalisation", channels}};
  if (preprocessing.planar) tree["planar"] = true;
  if (preprocessing.in_pixels) tree["in_pixels"] = true;
  return tree;
}

// A plain 3D U-Net has none of the keys for other networks, since a run's digest covers this tree.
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
  if (plan.residual) tree["residual"] = true;
  if (std::ranges::any_of(plan.stages,
                          [](const Stage& s) { return s.blocks != 2 || s.decoder_convs != 2; })) {
    for (const Stage& stage : plan.stages) tree["encoder_blocks"].push_back(stage.blocks);
    for (size_t s = plan.stages.size() - 1; s-- > 0;)
      tree["decoder_convs"].push_back(plan.stages[s].decoder_convs);
  }
  if (plan.cascade) tree["cascade"] = true;
  tree["orientation"] = orientation;
  tree["lateral_mirroring"] = lateral_mirroring;
  return tree;
}

Description Description::from_json(const Json& tree) {
  Plan plan{{tree.at("transpose").get<Index3>(), tree.at("spacing").get<Vector3>()},
            tree.at("patch").get<Index3>(),
            {},
            tree.at("batch_size").get<int>(),
            tree.at("batch_dice").get<bool>(),
            tree.value("residual", false),
            tree.value("cascade", false)};
  plan.preprocessing.planar = tree.value("planar", false);
  plan.preprocessing.in_pixels = tree.value("in_pixels", false);
  for (const Json& channel : tree.at("normalisation"))
    plan.preprocessing.channels.push_back(normalisation_from(channel));
  for (size_t s = 0; s < tree.at("features").size(); ++s) {
    plan.stages.push_back({tree.at("features").at(s).get<int>(),
                           tree.at("kernels").at(s).get<Index3>(),
                           tree.at("strides").at(s).get<Index3>()});
  }
  for (size_t s = 0, count = plan.stages.size(); s < count && tree.contains("encoder_blocks");
       ++s) {
    plan.stages[s].blocks = tree.at("encoder_blocks").at(s);
    if (s + 1 < count) plan.stages[s].decoder_convs = tree.at("decoder_convs").at(count - 2 - s);
  }
  if (!is_valid(plan, tree.at("channel_names").size()) ||
      !(tree.value("lateral_mirroring", true) ||
        is_orientation(tree.at("orientation").get<std::string>()))) {
    refuse("it describes a network that cannot be built. Restore it from a copy");
  }
  return {tree.at("channel_names").get<std::vector<std::string>>(),
          segmentation::LabelScheme::parse(tree.at("labels"), &tree.at("regions_class_order")),
          plan, tree.at("orientation").get<std::string>(), tree.value("lateral_mirroring", true)};
}

Mirroring::Mirroring(const Config& config, const Description& description)
    : pairs(segmentation::MirrorPairs::parse(config.mirror_pairs.value, description.scheme)) {
  const Preprocessing& plan = description.plan.preprocessing;
  for (const Json& name : config.mirror_axes.value) {
    const std::string word = lowercase(name.is_string() ? name.get<std::string>() : name.dump());
    const size_t found =
        word.size() == 1 ? std::string_view("zyx012").find(word) : std::string::npos;
    if (found == std::string::npos)
      config.mirror_axes.reject("a list of z, y and x, or of the patch's axes 0, 1 and 2, or []");
    axes |= 1U << (found < 3 ? plan.network_axis(int(found)) : int(found) - 3);
  }
  if (plan.planar) axes &= ~1U;
  if (!description.lateral_mirroring) axes &= ~(1U << lateral_network_axis(description));
}

bool allows_lateral_mirroring(const Config& config, const segmentation::LabelScheme& scheme,
                              const ModelFile* pretrained) {
  const Json& listed = config.mirror_pairs.value;
  const std::vector<std::string> unpaired =
      sided_classes(scheme, segmentation::MirrorPairs::parse(listed, scheme).listed);
  const bool inherits_sides = listed.empty() && pretrained && keeps_sides_apart(*pretrained);
  if (unpaired.empty() && !inherits_sides) return true;
  note(
      "scans are not mirrored from left to right, since {}. List any classes that are each "
      "other's mirror images in augmentation.mirror_pairs",
      unpaired.empty() ? "the pretrained model keeps the sides apart"
                       : "these classes have a side: " + short_list(unpaired));
  return false;
}

bool half_turns_would_swap_sides(const Mirroring& mirroring, const Description& description) {
  const bool has_sides =
      !description.lateral_mirroring || !std::ranges::is_sorted(mirroring.pairs.labels);
  if (!has_sides) return false;
  const int lateral = lateral_network_axis(description);
  return lateral > 0 && (mirroring.axes >> (3 - lateral) & 1U) != 0;  // slices lie across axis 0
}

}  // namespace ingot::unet
