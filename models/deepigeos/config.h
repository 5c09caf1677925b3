// The settings of the pnet and rnet recipes. docs/deepigeos.md explains each key.
#pragma once

#include "kernels/augment/whole_volume.h"
#include "kernels/segmentation/clicks.h"
#include "models/deepigeos/network.h"
#include "models/segmentation/config.h"
#include "models/segmentation/names.h"
#include "models/training/plan.h"

namespace ingot::deepigeos {

struct Config : segmentation::VolumeConfig {
  Config(const Settings& settings);

  // Returns the index of the channel that data.channel gives by name or number. For `auto`, that is
  // the one named `default_name`, or else the only one.
  int chosen_channel(const std::vector<std::string>& names, const std::string& default_name) const;
  // Returns the channel to read from a scan that has all the channels of the training data.
  int channel_to_read(const ModelFile& model, const Description& description) const;
  // Resets a data.channel that came from the model, since its number may differ in other data.
  Config for_other_data(const ModelFile& model) const;
  // Refuses data of another modality than a network was trained on, unless the user asked for it.
  void check_channel(const std::string& subject, const std::string& given,
                     const std::string& trained) const;

  bool is_rnet = schema["family"].value == "rnet";
  uint64_t click_seed = schema["seed"].integer(0, (int64_t{1} << 53) - 1);
  Setting channel = schema["data.channel"];
  bool ignore_channel_mismatch =
      schema.declare("data.ignore_channel_mismatch", Schema::kTransient).flag();
  kernels::ClickParams clicks = {};  // only an R-Net has them
};

kernels::AffineParams augmentation_of(const Settings& settings);

struct TrainingConfig : Config {
  using Config::Config;

  TrainerConfig trainer{schema};
  int batch_per_device = schema["batch_per_device"].integer(1, 1024);
  std::optional<double> spacing =
      schema["plan.spacing"].optional_number(Description::kMinSpacing, Description::kMaxSpacing);
  Architecture architecture{
      .width = schema["network.width"].integer(Architecture::kMinWidth, Architecture::kMaxWidth),
      .dropout = float(schema["network.dropout"].number(0, 0.99)),
      .uniform_init = schema["network.initialisation"].choice({"he", "uniform"}) == 1};
  kernels::AffineParams augmentation = augmentation_of(schema);
  fs::path pnet_model = is_rnet ? schema.declare("pnet.model", Schema::kModelPath).text() : "";
  std::string pnet_name = is_rnet ? schema.declare("pnet.name", Schema::kLocal).text() : "";
  bool score_training_steps = schema["run.score_training_steps"].flag();
  bool save_validation_masks = schema["run.save_validation_masks"].flag();
};

}  // namespace ingot::deepigeos
