// Class probabilities as nnU-Net saves them: NAME.npz, with its geometry in NAME.pkl.
#pragma once

#include "io/files.h"
#include "io/volume/geometry.h"

namespace ingot {

// Float [classes, z, y, x]. They lie in a mapped file, since they may be larger than memory.
struct ProbabilityPlanes {
  std::span<float> values;
  const MappedFile& file;
  const Geometry& grid;
};

// Atomic. `fill` is given zeros.
void write_probabilities(const fs::path& npz, const Geometry& geometry, int classes, bool replace,
                         const std::function<void(const ProbabilityPlanes&)>& fill);

// Whether that function wrote this NAME.npz and its NAME.pkl, and no other program did.
bool are_own_probabilities(const fs::path& npz);

}  // namespace ingot
