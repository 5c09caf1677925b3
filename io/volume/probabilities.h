// Class probabilities as nnU-Net saves them: NAME.npz, with its geometry in NAME.pkl.
#pragma once

#include "io/files.h"
#include "io/volume/geometry.h"

namespace ingot {

// Probabilities as [classes, z, y, x], in a mapped file because they may be larger than memory.
struct ProbabilityPlanes {
  std::span<float> values;
  const MappedFile& file;
  const Geometry& grid;
};

// Writes both files atomically. `fill` receives planes of zeros.
void write_probabilities(const fs::path& npz, const Geometry& geometry, int classes, bool replace,
                         const std::function<void(const ProbabilityPlanes&)>& fill);

// Whether write_probabilities, and not another program, wrote this NAME.npz and its NAME.pkl.
bool are_own_probabilities(const fs::path& npz);

}  // namespace ingot
