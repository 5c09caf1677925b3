// What a model's file says of its network and its noise.
#pragma once

#include "models/diffusion/schedule.h"
#include "models/model.h"

namespace ingot::diffusion {

constexpr const char* kRecipe = "anime-diffusion";
constexpr int kLargestSize = 1024;

struct Architecture {
  int size;  // of the square pictures
  int width;
  std::vector<int> multipliers;  // of the width, for each level
  int blocks, heads, groups;
  bool cbam;
};

struct Description {
  // From the sections `network` and `noise`.
  explicit Description(const Settings& settings);
  static Description of(const ModelFile& model);

  // Without the data's keys.
  Json design() const;
  Json to_json() const;
  // The same weights serve other sizes.
  void resize(const Settings& settings, const std::string& key);
  // Lines are drawn from pictures whose shorter side is at most this. It is 0 for no limit.
  int largest_side() const { return shrinks_pictures ? 4 * architecture.size : 0; }

  Architecture architecture;
  NoiseSchedule schedule;
  std::vector<std::string> held_out;
  std::string lines_are_for;      // a digest of the data's path, if data.lines was set
  bool shrinks_pictures = false;  // upstream's models and those of format 1 learnt without that
};

// A model file also has upstream's buffers, so that PyTorch can load it strictly.
ModelFile model_of(NamedTensors parameters, const Description& description);
NamedTensors parameters_of(const ModelFile& model);

}  // namespace ingot::diffusion
