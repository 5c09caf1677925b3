// What the command line asked for.
#pragma once

#include <optional>

#include "launcher/devices.h"
#include "models/family.h"

namespace ingot {

struct Arguments {
  std::string recipe;
  fs::path config;
  Json configured;  // the settings in that file, once it has been read
  fs::path model;
  std::vector<fs::path> other_models;  // --with
  std::vector<std::string> folds;
  fs::path pretrained;
  FlagValues flags;  // the flags that the families add
  UpstreamCall upstream;
  // The settings that the upstream's flags translate to, each with its flag.
  std::vector<std::pair<std::string, Json>> upstream_settings;
  std::vector<fs::path> inputs;
  fs::path data;
  fs::path masks, labels;
  fs::path out;
  fs::path scored_out;  // the optional --out of `evaluate`
  DeviceChoice device;
  std::vector<std::string> assignments;  // KEY=VALUE
  std::optional<std::string> steps;      // these two are parsed as settings are
  std::optional<std::string> seed;
  std::string split = kSubsetNames.front();
  std::vector<int64_t> shape;
  std::optional<int> classes;
  std::optional<double> limit_gb;
  bool clear = false;
  bool resume = false;
  bool restates_settings = false;  // see TrainRequest
  bool deterministic = false;
  bool overwrite = false;
  bool samples = false;
  bool json = false;
  bool csv = false;
  bool profile = false;
  bool dry_run = false;
};

}  // namespace ingot
