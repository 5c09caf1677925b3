// Which of a scan's channels the networks read.
#pragma once

#include "models/deepigeos/description.h"
#include "models/model.h"

namespace ingot::deepigeos {

// BraTS's modalities, in 2021's spelling. 2023's (t2f, t1n, t1c, t2w) is read too.
const std::vector<std::string>& brats_modalities();
// Which of those a channel's name means, if any.
std::optional<std::string> brats_modality(const std::string& name);

void warn_of_other_channel(const std::string& subject, const std::string& given,
                           const std::string& trained);

// `data.channel`, by name or number. With auto it is the one named `usual`, or else the only one.
int chosen_channel(const Settings& settings, const std::vector<std::string>& names,
                   const std::string& usual);

// The channel that training chose is known by its name, since its number may differ in other data.
Settings without_trained_channel(Settings settings, const Model& model);
// Of a scan that has all of the training data's channels.
int channel_to_read(const Settings& settings, const Model& model, const Description& description);

}  // namespace ingot::deepigeos
