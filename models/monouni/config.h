// The settings of the monouni recipe. docs/monouni.md explains each key.
#pragma once

#include "kernels/detection/targets.h"
#include "models/monouni/network.h"
#include "models/training/plan.h"

namespace ingot::monouni {

struct Augmentation {
  float mirror, crop, expand;  // probabilities
  float smallest_crop, largest_expansion;
  float keep_empty;  // the probability of keeping a sample that has no objects
};

// The recall points at which COCO's precision is sampled.
enum class Recalls : uint8_t { hundred_and_one, eleven, all };

struct Config : BaseConfig {
  using BaseConfig::BaseConfig;

  // No weight depends on the number of slots, so a trained model may take another.
  Setting slots = schema.declare("network.slots", Schema::kFreeAtInference);
  float threshold = schema["prediction.threshold"].probability();
  std::string data_name = schema.declare("data.name", Schema::kLocal).text();
  bool as_stored = schema["data.frame"].choice({"upright", "stored"}) == 1;
  bool scores_only_validation = schema["data.scored"].choice({"all", "val"}) == 1;
  Setting scored_classes = schema["metric.classes"];
  Setting masks = schema.declare("metric.masks", Schema::kDataFolder);
  Recalls recalls = Recalls(schema["metric.coco_recalls"].choice({"101point", "11point", "all"}));
};

struct TrainingConfig : Config {
  TrainingConfig(const Settings& settings);

  int batch_for(int ranks) const { return batch.value_or(batch_per_device * ranks); }
  kernels::TargetParams target_params(int samples) const;
  Norms training_norms(const ProcessGroup& group) const;

  TrainerConfig trainer{schema};
  Description description = Description::from(schema);
  int batch_per_device = schema["batch_per_device"].integer(1, 4096);
  // The global batch size, which overrides batch_per_device.
  std::optional<int> batch = schema["batch_size"].optional_integer(1, 4096);
  bool synchronises_norms = schema["network.synchronised_norm"].flag();
  bool takes_only_backbone = schema["network.pretrained_part"].choice({"all", "backbone"}) == 1;
  bool weighs_equally = schema["loss.weighting"].choice({"hierarchical", "equal"}) == 1;
  bool from_3d_centre = schema["loss.centre"].choice({"2d", "3d"}) == 1;
  std::string mfast_name = schema["run.mfast_name"].text();
  Augmentation augmentation{schema["augmentation.mirror"].probability(),
                            schema["augmentation.crop"].probability(),
                            schema["augmentation.expand"].probability(),
                            float(schema["augmentation.smallest_crop"].number(0.1, 1)),
                            float(schema["augmentation.largest_expansion"].number(1, 8)),
                            float(schema["augmentation.keep_empty"].number(0.01, 1))};
  std::array<bool, 3> frozen;    // indexed by Part
  uint32_t trained_classes = 0;  // a bit for each class
};

}  // namespace ingot::monouni
