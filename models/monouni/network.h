// MonoUNI (Jia et al., 2023): a heat map of centres, and heads on the region about each.
#pragma once

#include "engine/ops/detection/objects.h"
#include "models/monouni/description.h"
#include "models/monouni/dla.h"

namespace ingot::monouni {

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
