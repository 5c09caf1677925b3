// Whether cameras are level, where no ground plane says.
#pragma once

#include "models/monouni/dataset.h"

namespace ingot::monouni {

// Whether it is pitched by more than a vehicle's camera pitches on its springs.
bool is_tilted(const Camera& camera);

constexpr const char* kGroundCure = "For a level camera, the plane is \"0 -1 0 0\"";

// A message for each camera whose frames need a ground plane and have none. They need one if their
// objects do not stand on a level road, or if the model was `trained_tilted`.
std::vector<std::string> ground_problems(std::span<const Frame> frames, bool trained_tilted);

}  // namespace ingot::monouni
