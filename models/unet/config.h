// The settings of the unet recipes. docs/configuration.md explains each key.
#pragma once

#include "models/data/augmentation.h"
#include "models/segmentation/config.h"
#include "models/training/plan.h"

namespace ingot::unet {

// Even with kMaxChannels, this keeps a batch's planes within what one CUDA grid can index.
constexpr int kMaxBatch = 255;

// The parts of the plan that the user has set. The planner chooses the rest.
struct PlanRequest {
  double memory_gb = 8;
  std::vector<int> features = {};       // for each stage; its length caps the stages
  std::optional<Vector3> spacing = {};  // this and the patch are in the file's axis order
  std::optional<Index3> patch = {};
  std::optional<int> batch = {};
  std::optional<bool> batch_dice = {};

  static PlanRequest from(const Settings& settings);
};

struct Config : segmentation::VolumeConfig {
  using VolumeConfig::VolumeConfig;

  bool ignore_channel_mismatch =
      schema.declare("data.ignore_channel_mismatch", Schema::kTransient).flag();
  bool reorient = schema["data.reorient"].flag();
  bool mirror = schema["prediction.mirror"].flag();
  double window_step = schema["prediction.window_step"].number(0.05, 1);
  bool save_probabilities =
      schema.declare("prediction.save_probabilities", Schema::kTransient).flag();
  std::optional<int> window_batch = schema["prediction.batch_size"].optional_integer(1, 64);
  // These are checked against the model's classes and axes.
  Setting orientation = schema["data.orientation"];
  Setting keep_largest = schema["prediction.keep_largest"];
  Setting mirror_axes = schema["augmentation.mirror_axes"];
  Setting mirror_pairs = schema["augmentation.mirror_pairs"];
};

struct TrainingConfig : Config {
  using Config::Config;

  TrainerConfig trainer{schema};
  int steps_per_epoch = schema["steps_per_epoch"].integer(1, INT32_MAX);
  int validation_batches =
      schema.declare("validation_batches", Schema::kFreeOnResume).integer(0, 100'000);
  fs::path splits = schema.declare("data.splits", Schema::kDataPath).text();
  fs::path plan_file =
      schema.declare("plan.file", Schema::kPath | Schema::kPerHost | Schema::kMovable).text();
  std::string configuration = schema["plan.configuration"].text();
  PlanRequest plan_request = PlanRequest::from(schema);
  double foreground_share = schema["augmentation.foreground_share"].number(0, 1);
  Augmentation augmentation{schema["augmentation.rotation"].probability(),
                            schema["augmentation.scale"].probability(),
                            schema["augmentation.noise"].probability(),
                            schema["augmentation.blur"].probability(),
                            schema["augmentation.gain"].probability(),
                            schema["augmentation.contrast"].probability(),
                            schema["augmentation.low_resolution"].probability(),
                            schema["augmentation.inverted_gamma"].probability(),
                            schema["augmentation.gamma"].probability()};
};

}  // namespace ingot::unet
