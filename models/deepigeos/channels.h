// Which of a scan's channels the networks read.
#pragma once

#include "models/deepigeos/description.h"
#include "models/model.h"
#include "models/segmentation/modalities.h"

namespace ingot::deepigeos {

using segmentation::brats_kind;
using segmentation::brats_modalities;
using segmentation::brats_modality;
using segmentation::same_channel;

// Of a data set against a trained network. Refuses another modality, unless the user asked for it.
void check_data_channel(const Settings& settings, const std::string& subject,
                        const std::string& given, const std::string& trained);

// `data.channel`, by name or number. With auto it is the one named `usual`, or else the only one.
int chosen_channel(const Settings& settings, const std::vector<std::string>& names,
                   const std::string& usual);

// The channel that training chose is known by its name, since its number may differ in other data.
Settings without_trained_channel(Settings settings, const ModelFile& model);
// Of a scan that has all of the training data's channels.
int channel_to_read(const Settings& settings, const ModelFile& model,
                    const Description& description);

}  // namespace ingot::deepigeos
