// All that a model file says beside its weights.
#pragma once

#include "io/annotations/camera.h"
#include "io/config/settings.h"
#include "models/model.h"

namespace ingot::monouni {

constexpr int kStride = 4;  // of the heat map

constexpr int kPublishedSlots = 50;

// The setting network.slots. Nothing for auto.
std::optional<int> slots_of(const Settings& settings);

struct Architecture {
  int width, height;
  std::array<int, 6> channels;  // of the backbone's levels
  int head_channels;
  int slots;
  Rectangle whole_region;  // of the heat map, which every region sees beside its own

  static Architecture from(const Settings& settings);
  Json to_json() const;
};

// Each is the names that labels may have for it, with its own first.
class Classes {
 public:
  static constexpr int kMost = 32;

  explicit Classes(const Settings& settings);

  int count() const { return int(groups_.size()); }
  const std::string& name(int kind) const { return groups_[kind].front(); }
  const std::vector<std::string>& labels(int kind) const { return groups_[kind]; }
  std::optional<int> kind_of(std::string_view label) const;
  // Those that a setting lists, or all if it is auto.
  std::vector<int> chosen_by(const Settings& settings, const std::string& key) const;
  Json to_json() const { return groups_; }

 private:
  std::vector<std::vector<std::string>> groups_;
};

struct HeldOut {
  int frames;
  std::string digest;  // of their names
};

struct Description {
  Architecture architecture;
  Classes classes;
  kernels::DepthBins bins;
  bool tilted = false;                   // whether any training frame's camera was tilted
  std::optional<HeldOut> held_out = {};  // unknown for a converted model

  static Description from(const Settings& settings);
  static Description from_json(const Json& tree);
  // With any other count of slots that the user asks for, since no weight depends on it.
  static Description for_use(const ModelFile& model, const Settings& settings);
  Json to_json() const;
};

}  // namespace ingot::monouni
