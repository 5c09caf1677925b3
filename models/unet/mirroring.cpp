#include "models/unet/mirroring.h"

#include "io/console.h"
#include "io/text.h"
#include "models/builtin_settings.h"
#include "models/segmentation/sides.h"

namespace ingot::unet {
namespace {

int lateral_network_axis(const Description& description) {
  return description.plan.preprocessing.network_axis(lateral_axis_of(description.orientation));
}

bool keeps_sides_apart(const ModelFile& model) {
  return !read_description<Description>(model).lateral_mirroring ||
         !stored_settings(model.settings, model.source).raw("augmentation.mirror_pairs").empty();
}

}  // namespace

Mirroring::Mirroring(const Settings& settings, const Description& description)
    : pairs(segmentation::MirrorPairs::parse(settings.raw("augmentation.mirror_pairs"),
                                             description.scheme)) {
  const Json& names = settings.raw("augmentation.mirror_axes");
  for (const Json& name : names) {
    const std::string letter = name.is_string() ? lowercase(name.get<std::string>()) : "";
    const size_t file_axis =
        letter.size() == 1 ? std::string_view("zyx").find(letter) : std::string_view::npos;
    if (file_axis == std::string_view::npos)
      settings.reject("augmentation.mirror_axes", "a list of z, y and x, or []");
    axes |= 1U << description.plan.preprocessing.network_axis(int(file_axis));
  }
  if (!description.lateral_mirroring) axes &= ~(1U << lateral_network_axis(description));
}

bool allows_lateral_mirroring(const Settings& settings, const segmentation::LabelScheme& scheme,
                              const std::optional<ModelFile>& pretrained) {
  const Json& listed = settings.raw("augmentation.mirror_pairs");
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
