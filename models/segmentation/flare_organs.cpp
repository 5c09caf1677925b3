#include "models/segmentation/flare_organs.h"

#include "io/text.h"

namespace ingot::segmentation {
namespace {

constexpr Organ kOtherOrgan{{}, 2};
constexpr std::array<Organ, kFlareClasses - 1> kOrgans{{
    {{"liver"}, 5},
    {{"right kidney", "kidney right"}, 3},
    {{"spleen"}, 3},
    {{"pancreas"}, 5},
    {{"aorta"}, 2, true},
    {{"inferior vena cava", "ivc", "postcava"}, 2, true},
    {{"right adrenal gland"}, 2},
    {{"left adrenal gland"}, 2},
    {{"gallbladder"}, 2},
    {{"oesophagus", "esophagus"}, 3, true},
    {{"stomach"}, 5},
    {{"duodenum"}, 7},
    {{"left kidney", "kidney left", "kidney"}, 3},
}};

}  // namespace

const Organ& organ_named(const std::string& name) {
  for (const Organ& organ : kOrgans) {
    for (const std::string_view known : organ.names) {
      if (!known.empty() && same_name(known, name)) return organ;
    }
  }
  return kOtherOrgan;
}

LabelScheme flare_scheme(int classes) {
  Json labels{{"background", 0}};
  for (int value = 1; value < classes; ++value) {
    const bool is_organ = classes == kFlareClasses;
    labels[is_organ ? std::string(kOrgans[value - 1].names[0]) : fmt::format("class {}", value)] =
        value;
  }
  return LabelScheme::parse(labels, nullptr);
}

}  // namespace ingot::segmentation
