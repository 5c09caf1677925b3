// The settings of the star recipes. docs/star.md explains each key.
#pragma once

#include <numbers>

#include "kernels/landmarks/face_crops.h"
#include "kernels/landmarks/landmark_loss.h"
#include "models/star/network.h"
#include "models/training/plan.h"

namespace ingot::star {

struct ReadOptions {
  fs::path images;  // searched for photographs that the data's own folder lacks
  int pts_origin;
  bool stored_frame;  // annotations refer to the stored pixels, before EXIF rotation
  bool skip_incomplete;
};

struct LossOptions {
  kernels::LandmarkParams landmarks = {};
  float map_weight = 10;

  static LossOptions from(const Settings& settings);
};

// The keys under `landmarks` and `metric` depend on the number of points, so Scheme reads them.
struct Config : BaseConfig {
  using BaseConfig::BaseConfig;

  ReadOptions reading{schema.declare("data.images", Schema::kDataPath).text(),
                      schema["data.pts_origin"].integer(0, 1),
                      schema["data.frame"].choice({"upright", "stored"}) == 1,
                      schema["data.skip_incomplete"].flag()};
  std::string scored = schema.declare("data.scored", Schema::kLocal).text();
  int prediction_batch = schema["prediction.batch_size"].integer(1, 1024);
  // Empty for `auto`, in which case the count depends on how well the face's square is known.
  std::optional<int> refinements = schema["prediction.refinements"].optional_integer(0, 20);
  // Without detection, each photograph is taken to be a crop of one face.
  bool detects = schema["prediction.detect"].flag();
  float min_confidence = schema["prediction.least_confidence"].probability();
};

struct TrainingConfig : Config {
  using Config::Config;

  TrainerConfig trainer{schema};
  int batch = schema["batch_size"].integer(1, 4096);
  std::string validation_part = part_in(schema.declare("data.validation", Schema::kLocal));
  std::string test_part =
      part_in(schema.declare("data.test", Schema::kLocal | Schema::kFreeOnResume));
  // The fraction of the photographs to validate on, if the data has no split of its own.
  double hold_out = schema["data.hold_out"].number(0, 0.9);
  std::optional<int> largest_face =
      schema["data.largest_face"].text().empty()
          ? std::nullopt
          : std::optional(schema["data.largest_face"].integer(16, 100'000));
  Architecture architecture = Architecture::from(schema);
  LossOptions loss = LossOptions::from(schema);
  kernels::FaceAugmentation augmentation{
      .any = schema["augmentation.any"].probability(),
      .mirror = schema["augmentation.mirror"].probability(),
      .rotation_stddev = float(schema["augmentation.rotation_degrees"].number(0, 180)) *
                         std::numbers::pi_v<float> / 180,
      .scale_stddev = float(schema["augmentation.scale"].number(0, 0.25)),
      .shift_stddev = float(schema["augmentation.shift"].number(0, 0.5)),
      .occlusion = schema["augmentation.occlusion"].probability(),
      .blur = schema["augmentation.blur"].probability(),
      .gamma = schema["augmentation.gamma"].probability(),
      .noise = schema["augmentation.noise"].probability(),
      .grey = schema["augmentation.grey"].probability()};

 private:
  static std::string part_in(const Setting& part) { return part.is_auto() ? "" : part.text(); }
};

}  // namespace ingot::star
