// What the names of classes and channels mean: body sides, MRI sequences and FLARE22 organs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/segmentation/labels.h"

namespace ingot::segmentation {

// Whether a class's name says left or right, as "left kidney", "Parotid_R" and "LV" do. A false
// alarm only turns off one mirror, so a doubtful name counts.
bool names_a_side(const std::string& name);

// The names of the classes that have a side, less any whose labels are all `listed` in mirror
// pairs.
std::vector<std::string> sided_classes(const LabelScheme& scheme,
                                       const std::vector<bool>& listed = {});

// BraTS's modalities, in 2021's spelling. 2023's (t2f, t1n, t1c, t2w) is read too.
const std::vector<std::string>& brats_modalities();
// Which of those a channel's name means, if any.
std::optional<std::string> brats_modality(const std::string& name);

constexpr const char* kBratsMask = "seg";
// That, or the modality, which a file's name ends in, as CASE_flair or CASE-t2f does.
std::optional<std::string> brats_kind(const std::string& stem);

bool same_channel(const std::string& a, const std::string& b);

// Refuses two names that are known to mean different things. Others that differ, such as MR and
// MRI, may mean the same.
void check_same_modality(const std::string& subject, const std::string& given,
                         const std::string& trained);

// The organs of the FLARE22 challenge.
struct Organ {
  std::array<std::string_view, 3> names;
  double tolerance_mm;
  bool is_tube = false;  // it runs on past the slices that are labelled
};

// Any other name gets the smallest tolerance.
const Organ& organ_named(const std::string& name);

constexpr int kFlareClasses = 14;  // with the background
// With that many classes, its organs. With any other count, classes that are only numbered.
LabelScheme flare_scheme(int classes);

}  // namespace ingot::segmentation
