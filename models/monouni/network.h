// MonoUNI (Jia et al., 2023): a DLA-34 backbone, a heat map of object centres, and heads on the
// region around each centre. Also the description of it that a model file stores.
#pragma once

#include "engine/ops/detection/objects.h"
#include "io/annotations/camera.h"
#include "io/config/settings.h"
#include "layers/blocks.h"
#include "models/model_file.h"

namespace ingot::monouni {

constexpr int kStride = 4;  // of the heat map
// Each frame has a fixed number of slots. A slot holds one object's heat map cell, or is empty.
constexpr int kPublishedSlots = 50;

struct Architecture {
  int width, height;
  std::array<int, 6> channels;  // of the backbone's levels
  int head_channels;
  int slots;
  Rectangle whole_region;  // in heat map cells; the region heads see it as global context

  static Architecture from(const Settings& settings);
  Json to_json() const;
};

// Each class is a list of the label names that map to it. The first is the class's own name.
class Classes {
 public:
  static constexpr int kMaxClasses = 32;

  explicit Classes(const Settings& settings);

  int count() const { return int(groups_.size()); }
  const std::string& name(int class_id) const { return groups_[class_id].front(); }
  const std::vector<std::string>& labels(int class_id) const { return groups_[class_id]; }
  std::optional<int> id_of(std::string_view label) const;
  // Returns the ids of the classes that a setting lists, or of all classes if it is auto.
  std::vector<int> chosen_by(const Setting& setting) const;
  Json to_json() const { return groups_; }

 private:
  std::vector<std::vector<std::string>> groups_;
};

// Everything that a model file stores besides its weights.
struct Description {
  Architecture architecture;
  Classes classes;
  kernels::DepthBins bins;
  bool tilted = false;  // whether any training frame's camera was tilted

  static Description from(const Settings& settings);
  static Description from_json(const Json& tree);
  // Reads a model's description for inference, with any number of slots that the user has set.
  static Description for_use(const ModelFile& model, const Setting& slots);
  Json to_json() const;
};

// The backbone's feature maps, at strides of 4, 8, 16 and 32.
using Levels = std::array<Value, 4>;

enum class Part : uint8_t { backbone, neck, heads };

Part part_of(std::string_view parameter);
// Whether the parameter belongs to a head that only the 3D terms of the loss train.
bool is_region_head(std::string_view parameter);

// How the batch norms take their statistics. By default, all use their running statistics.
struct Norms {
  std::array<bool, 3> training = {};  // indexed by Part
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
// Returns the offset and the size of each slot's 2D box.
Value box_heads(const Scope& scope, Value feature, Value slots, const Description& description);
RegionHeads region_heads(const Scope& scope, Value feature, Value slots, Value views,
                         const Description& description, const Norms& norms = {});
// Returns a kernels::Detection for each slot. By default the slots hold the highest peaks.
Value detect(const Scope& scope, const Trunk& trunk, Value views, const Description& description,
             Value slots = {});

// Returns slots with the heat map's highest peaks or, given the slot `after`, the next highest.
Value peaks(Value heat, const Description& description, Value after = {});

}  // namespace ingot::monouni
