// MonoUNI (Jia et al., 2023): a DLA-34 backbone, a heat map of centres, and heads on the region
// about each. Also what a model file says of it.
#pragma once

#include "engine/ops/detection/objects.h"
#include "io/annotations/camera.h"
#include "io/config/settings.h"
#include "layers/blocks.h"
#include "models/model_file.h"

namespace ingot::monouni {

// All that a model file says beside its weights.
constexpr int kStride = 4;  // of the heat map

constexpr int kPublishedSlots = 50;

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
  const std::string& name(int class_id) const { return groups_[class_id].front(); }
  const std::vector<std::string>& labels(int class_id) const { return groups_[class_id]; }
  std::optional<int> id_of(std::string_view label) const;
  // Those that a setting lists, or all if it is auto.
  std::vector<int> chosen_by(const Setting& setting) const;
  Json to_json() const { return groups_; }

 private:
  std::vector<std::vector<std::string>> groups_;
};

struct ValidationFrames {
  int frames;
  std::string digest;  // of their names
};

struct Description {
  Architecture architecture;
  Classes classes;
  kernels::DepthBins bins;
  bool tilted = false;  // whether any training frame's camera was tilted
  std::optional<ValidationFrames> validation = {};  // unknown for a converted model

  static Description from(const Settings& settings);
  static Description from_json(const Json& tree);
  // Applies any other count of slots that the user asks for.
  static Description for_use(const ModelFile& model, const Setting& slots);
  Json to_json() const;
};

// At strides of 4, 8, 16 and 32.
using Levels = std::array<Value, 4>;

// `norm` says only how the batch norms take their statistics.
Levels dla34(const Scope& scope, Value image, const std::array<int, 6>& channels,
             const BatchNormOptions& norm);
Value dla_up(const Scope& scope, const Levels& levels, const BatchNormOptions& norm);

// MonoUNI (Jia et al., 2023): a heat map of centres, and heads on the region about each.
enum class Part : uint8_t { backbone, neck, heads };

Part part_of(std::string_view parameter);
// Whether only the 3D terms of the loss train it.
bool is_of_region_head(std::string_view parameter);

// How the batch norms take their statistics. By default, all use their running ones.
struct Norms {
  std::array<bool, 3> training = {};  // by part
  const ProcessGroup* synchronised = nullptr;

  BatchNormOptions of(Part part) const {
    return {.training = training[size_t(part)], .synchronised = synchronised};
  }
};

struct Trunk {
  Levels levels;
  Value feature;
  Value heat;  // logits
};

struct RegionHeads {
  ops::OnHeads layout;
  Value slots, views;
  Value input;
  Value boxes, attributes, depths;  // as kernels/detection/heads.h reads them
};

kernels::SlotGrid grid_of(const Architecture& architecture, int samples);

Trunk trunk(const Scope& scope, Value image, const Description& description,
            const Norms& norms = {});
// The offset and the size of each slot's 2D box.
Value box_heads(const Scope& scope, Value feature, Value slots, const Description& description);
RegionHeads region_heads(const Scope& scope, Value feature, Value slots, Value views,
                         const Description& description, const Norms& norms = {});
// A kernels::Detection for each slot, which by default hold the highest peaks.
Value detect(const Scope& scope, const Trunk& trunk, Value views, const Description& description,
             Value slots = {});

// The highest, or those that follow the slot `after`.
Value peaks(Value heat, const Description& description, Value after = {});

}  // namespace ingot::monouni
