// The settings of the anime-diffusion recipes. docs/anime-diffusion.md explains each key. The keys
// under `network` and `noise` are read by Description, because a pretrained model overrides them.
#pragma once

#include "models/training/plan.h"

namespace ingot::diffusion {

struct Config : BaseConfig {
  using BaseConfig::BaseConfig;

  Setting lines = schema.declare("data.lines", Schema::kDataFolder);
  bool warps = schema["data.warp"].flag();
  bool ddim = schema["prediction.sampler"].choice({"ddim", "ddpm"}) == 0;
  double eta = schema["prediction.eta"].number(0, 1);
  uint64_t sampling_seed = schema["prediction.seed"].integer(0, (int64_t{1} << 53) - 1);
  int sampling_batch = schema["prediction.batch_size"].integer(1, 256);
  bool prediction_draws_lines = schema["prediction.draw_lines"].flag();
  bool prediction_warps = schema["prediction.warp"].flag();
  // These are parsed later, because their limits depend on the model.
  Setting sampling_steps = schema["prediction.steps"];
  Setting size = schema["prediction.size"];
  Setting prefix = schema["prediction.prefix"];
};

struct TrainingConfig : Config {
  using Config::Config;

  TrainerConfig trainer{schema};
  int first_epoch = schema["first_epoch"].integer(0, trainer.epochs - 1);
  int batch = schema["batch_size"].integer(1, 1024);        // over all ranks
  int accumulated = schema["accumulate"].integer(1, 4096);  // micro-batches in a step
  float dropout = float(schema["dropout"].number(0, 0.99));
  bool shuffles = schema["data.shuffle"].flag();
  double hold_out = schema["data.hold_out"].number(0, 0.9);
  bool finetunes = schema["stage"].choice({"pretraining", "finetuning"}) == 1;
  bool inverts = schema["finetuning.start"].choice({"inversion", "noise"}) == 0;
  double finetuning_eta = schema["finetuning.eta"].number(0, 1);
  bool recomputes = schema["finetuning.recompute"].flag();
  Setting finetuning_steps = schema["finetuning.steps"];
};

}  // namespace ingot::diffusion
