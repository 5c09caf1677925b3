// The MRI sequences that channels and files are named after.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ingot::segmentation {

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

}  // namespace ingot::segmentation
