// The settings of the two PHTrans recipes. docs/phtrans.md explains each key.
#pragma once

#include <numbers>

#include "kernels/augment/warp.h"
#include "models/segmentation/config.h"
#include "models/training/plan.h"

namespace ingot::phtrans {

constexpr int kMaxBatchPerDevice = 64;

struct Config : segmentation::VolumeConfig {
  using VolumeConfig::VolumeConfig;

  bool is_fine = schema["family"].value == "phtrans-fine";
  Setting coarse_model =
      is_fine ? schema.declare("coarse.model", Schema::kModelPath | Schema::kFreeOnResume |
                                                   Schema::kFreeAtInference)
              : Setting();
  Setting labels = schema.declare("data.labels", Schema::kDataFolder);
  Setting orientation = schema["data.orientation"];
  bool orient = schema["preprocessing.orient"].flag();
  double margin_mm = schema["data.margin_mm"].number(0, 1e4);
  // A coarse component counts if it is larger than this fraction of the largest.
  std::optional<double> coarse_share = schema["prediction.coarse_share"].optional_number(0, 1);
  bool largest_components = schema["prediction.largest_components"].flag();
};

struct TrainingConfig : Config {
  using Config::Config;

  TrainerConfig trainer{schema};
  int samples_per_epoch = schema["samples_per_epoch"].integer(1, 10'000'000);
  int batch_per_device = schema["batch_per_device"].integer(1, kMaxBatchPerDevice);
  int classes = schema["data.classes"].integer(2, 256);
  Setting pseudo_images = schema.declare("data.pseudo_images", Schema::kDataFolder);
  Setting pseudo_labels = schema.declare("data.pseudo_labels", Schema::kDataFolder);
  kernels::WarpParams warp{
      .seed = trainer.seed,
      .in_plane = schema["augmentation.by_slice"].flag(),
      .elastic = schema["augmentation.elastic"].probability(),
      .rotation = schema["augmentation.rotation"].probability(),
      .scale = schema["augmentation.scale"].probability(),
      .mirror = schema["augmentation.mirror"].probability(),
      .largest_strength = float(schema["augmentation.elastic_strength"].number(0, 1e4)),
      .largest_angle =
          float(schema["augmentation.rotation_degrees"].number(0, 180) * std::numbers::pi / 180)};
  // The intensity transforms in the order in which they apply, each with its probability.
  std::vector<std::pair<kernels::Use, float>> intensities{
      {kernels::Use::noise, schema["augmentation.noise"].probability()},
      {kernels::Use::round_blur, schema["augmentation.blur"].probability()},
      {kernels::Use::even_gain, schema["augmentation.gain"].probability()},
      {kernels::Use::offset, schema["augmentation.offset"].probability()},
      {kernels::Use::contrast, schema["augmentation.contrast"].probability()},
      {kernels::Use::spline_low_resolution, schema["augmentation.low_resolution"].probability()},
      {kernels::Use::inverted_gamma, schema["augmentation.inverted_gamma"].probability()},
      {kernels::Use::gamma, schema["augmentation.gamma"].probability()}};
};

}  // namespace ingot::phtrans
