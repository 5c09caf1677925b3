// The settings of the unet recipes. docs/configuration.md explains each key.
#pragma once

#include "layers/segmentation_loss.h"
#include "models/data/augmentation.h"
#include "models/segmentation/config.h"
#include "models/training/plan.h"

namespace ingot::unet {

// The most planes, of one channel of one sample each, that a CUDA grid can index.
constexpr int kMaxBatchPlanes = 65535;

// The configurations that nnU-Net plans, in the order in which they must be trained.
enum class PlannedConfiguration : uint8_t { slices, fullres, lowres, cascade };
inline constexpr std::array kConfigurationNames{"2d", "3d_fullres", "3d_lowres",
                                                "3d_cascade_fullres"};

inline const char* name_of(PlannedConfiguration configuration) {
  return kConfigurationNames.at(size_t(configuration));
}

enum class Planner : uint8_t { plain, resenc_m, resenc_l, resenc_xl };
inline constexpr std::array kPlannerNames{"default", "resenc-m", "resenc-l", "resenc-xl"};

// The parts of the plan that the user has set. The planner chooses the rest.
struct PlanRequest {
  std::optional<double> memory_gb = {};
  std::vector<int> features = {};       // for each stage; its length caps the stages
  std::optional<Vector3> spacing = {};  // this and the patch are in the file's axis order
  std::optional<Index3> patch = {};
  std::optional<int> batch = {};
  std::optional<bool> batch_dice = {};
  Planner planner = Planner::plain;
  // For each stage, in the order in which the network runs them. The last entry repeats.
  std::vector<int> encoder_blocks = {};
  std::vector<int> decoder_convs = {};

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
  bool finds_best = schema.declare("metric.find_best", Schema::kTransient).flag();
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
  fs::path lowres = schema.declare("lowres", Schema::kModelPath | Schema::kMovable).text();
  DiceCeOptions loss{.dice = float(schema["loss.dice"].number(0, 1e3)),
                     .cross_entropy = float(schema["loss.cross_entropy"].number(0, 1e3)),
                     .smooth = float(schema["loss.smooth"].number(0, 1e3)),
                     .top_k = schema["loss.top_k"].number(1e-6, 1),
                     .label_smoothing = schema["loss.label_smoothing"].probability()};
  bool deep_supervision = schema["loss.deep_supervision"].flag();
  double foreground_share = schema["augmentation.foreground_share"].number(0, 1);
  Augmentation augmentation{schema["augmentation.rotation"].probability(),
                            schema["augmentation.scale"].probability(),
                            schema["augmentation.noise"].probability(),
                            schema["augmentation.blur"].probability(),
                            schema["augmentation.gain"].probability(),
                            schema["augmentation.contrast"].probability(),
                            schema["augmentation.low_resolution"].probability(),
                            schema["augmentation.inverted_gamma"].probability(),
                            schema["augmentation.gamma"].probability(),
                            schema["augmentation.morphology"].probability(),
                            schema["augmentation.component_removal"].probability()};
};

}  // namespace ingot::unet
