// What the names of classes and channels mean: body sides, MRI sequences and FLARE22 organs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/segmentation/labels.h"

namespace ingot::segmentation {

// Whether a class name implies left or right, as "left kidney", "Parotid_R" and "LV" do. A doubtful
// name counts, because a false positive only turns off one mirror augmentation.
bool names_a_side(const std::string& name);

// Returns the names of the classes that have a side, except those whose labels are all `listed` in
// mirror pairs.
std::vector<std::string> sided_classes(const LabelScheme& scheme,
                                       const std::vector<bool>& listed = {});

// BraTS's modalities, spelt as in 2021.
const std::vector<std::string>& brats_modalities();
// Returns the BraTS modality that a name means, if any. It also accepts the spellings of BraTS 2023
// (t2f, t1n, t1c, t2w) and of the Decathlon.
std::optional<std::string> brats_modality(const std::string& name);

constexpr const char* kBratsMask = "seg";
// Returns the modality, or kBratsMask, that a file's stem ends in, as in CASE_flair or CASE-t2f.
std::optional<std::string> brats_kind(const std::string& stem);

bool same_channel(const std::string& a, const std::string& b);

// Returns the BraTS modality that a name shows, if that is not the one of `trained`.
std::optional<std::string> other_modality(const std::string& given, const std::string& trained);
// Refuses a name that shows another BraTS modality than `trained`. Other differences pass, because
// names such as MR and MRI may mean the same.
void check_same_modality(const std::string& subject, const std::string& given,
                         const std::string& trained);

// An organ of the FLARE22 challenge, with its NSD tolerance.
struct Organ {
  std::array<std::string_view, 3> names;
  double tolerance_mm;
  bool is_tube = false;  // a tubular organ continues past its labelled slices
};

// An unknown name gets the smallest tolerance, 2 mm.
const Organ& organ_named(const std::string& name);

constexpr int kFlareClasses = 14;  // with the background
// Returns FLARE22's organs if `classes` is kFlareClasses, and otherwise numbered classes.
LabelScheme flare_scheme(int classes);

}  // namespace ingot::segmentation
